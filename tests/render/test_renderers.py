import base64
import hashlib
import html
import json
import re
from dataclasses import replace

import pytest

from icelift.core.findings import Code, fault, note
from icelift.core.report import Report
from icelift.core.results.maintenance import Measures, Problem, TableHealth
from icelift.render.document import Cell, Chart, Document, Facts, Findings, Limit, Message, Section, Table, Text, row
from icelift.render.html import html_of
from icelift.render.layout import layout_of
from icelift.render.terminal import print_document

ODD = "<img src=x>[red]\x1b[2J"
ESCAPED = "<img src=x>[red]\\x1b[2J"


def document(*blocks, **section):
    return Document("icelift", Cell("ok", tone="good"), [Section(blocks, **section)], Facts([], detail=True))


@pytest.fixture
def terminal(capsys):
    def lines(shown):
        print_document(shown)
        return capsys.readouterr().out.strip().splitlines()

    return lines


def page(shown, whole_page=True):
    return html_of(shown, whole_page=whole_page)


@pytest.mark.parametrize(
    "shown",
    [
        document(Facts([("label", ODD)])),
        document(Facts([("label", "value")], title=ODD)),
        document(Table([ODD], [row("cell")])),
        document(Table(["head"], [row(ODD)])),
        document(Table(["head"], [row(Cell(ODD, tone="code"), lines=[ODD])])),
        document(Findings([Message(Cell("info"), "code", ODD, ODD)])),
        document(Text([ODD])),
        document(Text([ODD], is_code=True)),
        document(Text(["line"]), title=ODD, anchor="one"),
        replace(document(), result=Facts([("Source", ODD)], title="Result")),
        replace(document(), outcome=ODD),
        replace(document(), next_step=Text([ODD], title="Next", is_code=True)),
    ],
)
def test_text_is_in_both_outputs_and_stays_text(terminal, shown):
    printed = "\n".join(terminal(shown))
    assert (ESCAPED in printed, "\x1b" in printed) == (True, False)
    for text in (page(shown), page(shown, whole_page=False)):
        assert (ESCAPED in html.unescape(text), "<img" in text, "\x1b" in text) == (True, False, False)


@pytest.mark.parametrize(
    "shown",
    [
        document(Text(["kept"]), Text(["extra"], detail=True)),
        document(Text(["kept"]), Chart([("extra", Cell("1", 1))], title="Chart")),
        document(Facts([("kept", "1"), ("extra", "2")], most=1)),
        document(Text(["kept"], title="Block"), title="extra", detail_title=True),
        document(Table(["extra"], [row("kept")], detail_head=True)),
        document(Table(["a", "b"], [row("kept", "extra")], detail_columns=["b"])),
        document(Table(["a"], [row("kept"), row("extra", detail=True)])),
        document(Table(["a", "b"], [row("kept", Cell("extra", detail=True))])),
    ],
)
def test_a_detail_is_on_the_page_only(terminal, shown):
    printed = "\n".join(terminal(shown))
    assert ("kept" in printed, "extra" in printed) == (True, False)
    assert ("kept" in page(shown), "extra" in page(shown)) == (True, True)


def test_a_terminal_says_how_much_it_leaves_out(terminal):
    rows = [row(name, lines=[name, f"  of {name}"]) for name in ("one", "two", "three")]
    by_rows, by_lines = Limit(1, "more"), Limit(3, "more lines", of="lines")
    assert terminal(document(Table(["name"], rows, title="T", limit=by_rows)))[1:] == [
        *("  one", "    of one", "  and 2 more")
    ]
    assert terminal(document(Table(["name"], rows, title="T", limit=by_lines)))[3:] == ["  two", "  and 3 more lines"]
    assert "<td>three</td>" in page(document(Table(["name"], rows, limit=by_rows)))


def test_a_terminal_aligns_columns_and_cuts_long_cells(terminal):
    table = Table(["name", "value"], [row("a long name", "1234567890")], title="Title", limit=Limit(9, cell_width=8))
    assert terminal(document(table)) == ["Title", "  name         value", "  a long name  12345..."]


def test_a_section_without_rows_is_in_neither_output(terminal):
    shown = document(Table(["head"], [], title="Block"), title="Empty")
    assert (terminal(shown), "Empty" in page(shown), "Block" in page(shown)) == ([], False, False)


def test_only_the_pages_own_script_may_run():
    text = page(document())
    (script,) = re.findall(r"<script>(.*?)</script>", text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert f"script-src 'sha256-{digest}'" in html.unescape(text)
    assert "<script" not in page(document(), whole_page=False)


def test_a_request_is_alone_on_standard_output(capsys):
    report = Report("aws request", request={"name": ODD}, findings=[note(Code.NO_DATA, "Nothing is there.")])
    print_document(layout_of(report))
    out, err = capsys.readouterr()
    assert (json.loads(out), "Nothing is there." in err) == ({"name": ODD}, True)


def test_a_terminal_does_not_repeat_the_error_among_the_findings(capsys):
    report = Report("ctas", findings=[note(Code.NO_DATA, "A remark."), fault(Code.NO_DATA, "The cause.")])
    report.fail("refused", 1, "The cause. The remedy.")
    print_document(layout_of(report))
    out, err = capsys.readouterr()
    assert ("A remark." in out, "The cause." in out, "The cause. The remedy." in err) == (True, False, True)
    assert report.to_html().index("<td>The cause.</td>") < report.to_html().index("<td>A remark.</td>")


def test_each_of_many_tables_is_brief_in_a_terminal_and_whole_on_the_page(terminal):
    problem = Problem("small-files", "warning", "Many files are small.", "icelift maintain")
    tables = TableHealth("db.a", "warning", Measures(), (problem,)), TableHealth("db.b", "healthy", Measures())
    shown = layout_of(Report("health", health=tables))
    assert terminal(shown)[:4] == [
        "db.a: warning",
        "  Data  0 files, 0 B, 0 rows, 0 partitions",
        "  1. warning, small-files: Many files are small.",
        "     icelift maintain",
    ]
    text = page(shown)
    assert (text.count("<dt>Manifests</dt>"), re.findall(r'href="#(.*?)"', text)) == (
        2,
        re.findall(r' id="(.*?)"', text),
    )
