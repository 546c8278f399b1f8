import re
from pathlib import Path

from icelift.cli.flags import FLAGS
from icelift.core.findings import Code
from icelift.core.options import flag_of
from icelift.core.report import Report

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_findings_are_documented_once_each():
    documented = re.findall(r"^\| `([a-z0-9-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(Code)


def test_every_flag_and_report_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in (*map(flag_of, FLAGS), *Report("").to_dict()) if f"`{name}" not in text] == []


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
