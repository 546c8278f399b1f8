import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/run_page.py"


def run_page(folder, *blocks):
    (folder / "page.md").write_text("".join(f"Prose.\n\n```{language}\n{text}\n```\n" for language, text in blocks))
    return subprocess.run([sys.executable, SCRIPT, "page.md"], cwd=folder, capture_output=True, text=True)


def test_blocks_share_a_shell_and_an_excerpt_may_be_wrapped_otherwise(tmp_path):
    blocks = ("sh", "rows=$((2 + 3))"), ("yaml", "not: shell"), ("sh", 'echo "read $rows rows" | tee out')
    assert run_page(tmp_path, *blocks, ("text", "  read\n\n  5   rows")).returncode == 0
    assert (tmp_path / "out").read_text() == "read 5 rows\n"


@pytest.mark.parametrize(
    ("blocks", "problem"),
    [
        ([("sh", "(exit 3) | cat"), ("sh", "true")], "exited with 3"),
        ([("sh", "echo 25 rows"), ("text", "5 rows")], "no command printed '5 rows'"),
        ([("text", "5 rows")], "no sh block"),
    ],
)
def test_a_wrong_page_fails(tmp_path, blocks, problem):
    result = run_page(tmp_path, *blocks)
    assert result.returncode == 1
    assert problem in result.stderr
