"""Run a Markdown page's `sh` blocks as they are written, and hold its `text` blocks to their output.

The blocks share one shell, in the current folder. A `text` block is an excerpt, so each line is sought on its own.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^ *```{language}\n(.*?)^ *```$", page, re.MULTILINE | re.DOTALL)


def unwrapped(text: str) -> str:
    """Where lines break depends on the terminal's width. The outer spaces keep a match to whole words."""
    return f" {' '.join(text.split())} "


def problems_of(page: str) -> list[str]:
    script = "".join(blocks(page, "sh"))
    if not script:
        return ["there is no sh block to run"]
    shell = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(shell.stdout, end="", flush=True)
    if shell.returncode:
        return [f"the last command above exited with {shell.returncode}"]
    output = unwrapped(shell.stdout)
    shown = [line.strip() for block in blocks(page, "text") for line in block.splitlines()]
    return [f"no command printed {line!r}" for line in shown if line and unwrapped(line) not in output]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    page = parser.parse_args().page
    problems = problems_of(page.read_text(encoding="utf-8"))
    for problem in problems:
        print(f"{page}: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
