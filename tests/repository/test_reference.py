"""The files that `make reference` writes are as the code would have them now, and the docs' links lead somewhere."""

import importlib
import re
from pathlib import Path

import pytest

import icelift
from compatibility.surface import command_facts, report_facts

ROOT = Path(__file__).parents[2]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT)
    FILES = importlib.import_module("tools.reference").FILES


def page(name):
    return (ROOT / "docs/reference" / name).read_text()


def sections(text):
    return dict(re.findall(r"^#+ (.+)\n((?:(?!^#+ ).*\n)*)", text, re.MULTILINE))


def rows(text):
    """Each table row's other cells, by the name in its first."""
    return {name: rest.split(" | ") for name, rest in re.findall(r"^\| `([^`]+)` \| (.*) \|$", text, re.MULTILINE)}


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_not_stale(name):
    assert (ROOT / name).read_text() == FILES[name](), "Run make reference."


def test_each_flag_is_explained_under_its_command_or_in_a_section_that_this_links_to():
    by_title = sections(page("commands.md"))
    taken = [found.groups() for fact in command_facts() if (found := re.fullmatch(r"(.+): takes (?!--help)(.+)", fact))]
    assert len(taken) > 900
    for command, flag in taken:
        linked = re.findall(rf"^- \[(.+)\]\(.*`{flag}`", by_title[command], re.MULTILINE)
        assert rows(by_title[linked[0] if linked else command])[flag][-1].endswith("."), (command, flag)


def test_each_code_is_explained_once():
    assert sorted(re.findall(r"^\| `([^`]+)` \| \S", page("findings.md"), re.MULTILINE)) == sorted(icelift.Code)


def test_each_key_of_the_report_is_reached_by_following_the_page():
    by_title = sections(page("report.md"))
    paths = [fact.split(".") for fact in report_facts() if " " not in fact]
    assert len(paths) > 400
    for *parents, key in paths:
        part = "Report"
        for parent in parents:
            part = re.search(r"\[(\w+)\]", rows(by_title[part])[parent][0])[1]
        assert rows(by_title[part])[key][-1].endswith("."), (parents, key)


def test_links_lead_to_files():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    links = [(one, link) for one in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", one.read_text())]
    assert links
    assert [(one.name, link) for one, link in links if not (one.parent / link).exists()] == []


def test_the_paths_in_the_contributors_guide_exist():
    root = Path(__file__).parents[2]
    paths = re.findall(r"`((?:\w+/)+[\w.]*)`", (root / "CONTRIBUTING.md").read_text())
    assert len(paths) > 20
    assert [path for path in paths if not any((base / path).exists() for base in (root, root / "lib/icelift"))] == []
