"""Rows that are not one to a line: Firehose's records, and the tables of Glue crawlers."""

import csv
import gzip
import io
import json
import random

import pytest

from icelift.formats import text
from icelift.formats.footer import UnusableFileError
from icelift.formats.text import json_lines, lines, reader
from icelift.storage.local import LocalStorage
from support.text_files import read, reading_of

SERDES = ["json", "openx-json"]
QUOTED = {"areColumnsQuoted": "true", "field.delim": ","}
AWKWARD = ["}{", '"}{"', "\\", '\\"},{', "é😀", "][", "a\nb", ""]


@pytest.fixture(params=[3, 7, 1000], ids=lambda size: f"chunks of {size}")
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", request.param)
    monkeypatch.setattr(json_lines, "SLICE_BYTES", request.param)
    monkeypatch.setattr(lines, "BLOCK_RECORDS", request.param)


def complaint(*arguments):
    with pytest.raises((UnusableFileError, ValueError)) as raised:
        read(*arguments)
    return str(raised.value)


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("dialect", [*SERDES, "spark-json"])
@pytest.mark.parametrize("between", ["", " ", ",", " ,\t", "\x1e"])
def test_every_record_on_a_line_is_a_row(dialect, between, tmp_path):
    records = [json.dumps({"s": s, "l": [{"n": 1}, {"n": 2}]}, ensure_ascii=False) for s in AWKWARD]
    content = f"{records[0]}\n{between.join(records[1:-1])}{between}\r\n{records[-1]}"

    rows = read(tmp_path, gzip.compress(content.encode()), dialect, "s:string,l:array<struct<n:int>>", name="a.gz")

    assert rows == [(s, [{"n": "1"}, {"n": "2"}]) for s in AWKWARD]


@pytest.mark.parametrize("dialect", SERDES)
def test_records_are_told_apart_at_any_depth_and_in_any_encoding(dialect, tmp_path):
    deep = '{"s":"a","x":' + "[" * 20 + "{},{}" + "]" * 20 + "}"
    assert read(tmp_path, f"{deep}\n{deep}{deep}", dialect, "s:string") == [("a",)] * 3
    content = '{"s":"表"}{"s":"マ"}'.encode("shift_jis")  # their second bytes are a backslash and a brace
    assert read(tmp_path, content, dialect, "s:string", {"serialization.encoding": "SJIS"}) == [("表",), ("マ",)]


def test_a_long_line_of_records_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 80)
    path = tmp_path / "part"
    path.write_text('{"a": 1}' * 25)
    source = (LocalStorage(), str(path), 200)
    layout = text.read_footer(*source, "json", reading_of("a:int")).layout

    assert [rows for rows, _ in text.read_batches(*source, layout, layout.columns)] == [10, 10, 5]


@pytest.mark.parametrize("dialect", SERDES)
@pytest.mark.parametrize("settings", [{}, {"ignore.malformed.json": "true"}], ids=["strict", "ignoring"])
@pytest.mark.parametrize(
    "line",
    ['{"a":1}{"a":', '{"a":1}{"a{"a":2}{"a":3}', '{"a{"a":2}{"a":3}', '{"a":1}{"a":2}"a":3}', "{a:1}{a:2}"],
)
def test_a_broken_record_never_takes_its_neighbours_with_it(dialect, settings, line, tmp_path):
    assert "line 2: " in complaint(tmp_path, f'{{"a":0}}{{"a":0}}\n{line}\n', dialect, "a:int", settings)


def test_openx_does_not_cut_an_array_of_records_to_one_row(tmp_path):
    assert "jsonPath" in complaint(tmp_path, '[{"a":"x"},{"a":"y"}]', "openx-json", "a:string")


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("dialect", SERDES)
@pytest.mark.parametrize(
    ("path", "wrap"),
    [
        ("$", lambda rows: rows),
        ("$[*]", lambda rows: [rows[:3], [], rows[3:]]),
        ("$.[*]", lambda rows: [rows]),
        ("$.Records[*]", lambda rows: [{"n": -12345.5e10, "Records": rows, "records": [{"s": "other"}]}]),
        ("$['a b'].é[*]", lambda rows: [{"a b": {"é": [row]}} for row in rows]),
        ('$[*]["row"]', lambda rows: [[{"row": row} for row in rows]]),
        ("$.*", lambda rows: [dict(enumerate(rows))]),
        ("$.pages[1][*]", lambda rows: [{"pages": [[{"s": "other"}], rows]}]),
    ],
)
def test_the_rows_are_what_the_json_path_selects(dialect, path, wrap, tmp_path):
    documents = wrap([{"s": s} for s in AWKWARD])
    for indent, between in ((None, ""), (2, "\n")):
        content = "\ufeff" + between.join(json.dumps(document, indent=indent) for document in documents)
        assert read(tmp_path, content, dialect, "s:string", {"jsonPath": path}) == [(s,) for s in AWKWARD]


@pytest.mark.usefixtures("any_chunks")
def test_a_path_to_plain_values_fills_the_crawlers_one_column(tmp_path):
    rows = read(tmp_path, "[1234.5e+10, null, 1.10]", "openx-json", "record:double", {"jsonPath": "$[*]"})
    assert rows == [("1234.5e+10",), (None,), ("1.10",)]


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize(
    "document",
    [
        '{"other": []}',
        '{"r": null}',
        '{"r": [1]}',
        '{"r": [], "r": []}',
        '[{"a": 1}]',
        '{"r": [{"a": 1}',
        '{"r": [{"a": 1}{"a": 2}]}',
        '{"r": [{"a": 1},]}',
        '{"r": [{"a": ',
        '{"r":',
        "{1: 2}",
        "words",
    ],
)
def test_a_document_that_the_path_does_not_fit_is_refused(document, tmp_path):
    content = f'{{"r": [\n{{"a": 1}}]}}\n{document}'
    assert "line 3: the table's jsonPath $.r[*]" in complaint(
        tmp_path, content, "json", "a:int", {"jsonPath": "$.r[*]"}
    )


@pytest.mark.parametrize("path", ["$..a", "$.a[?(@.b)]", "$[0:2]", "$[-1]", "$['a','b']", "a.b", "$.a.length()", "$."])
def test_a_path_that_is_not_followed_is_named(path):
    assert "jsonPath" in text.unsupported_setting("openx-json", reading_of("a:int", {"jsonPath": path}))


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize(
    ("delimiter", "ending", "quoting"),
    [(",", "\r\n", csv.QUOTE_MINIMAL), ("\t", "\n", csv.QUOTE_ALL), ("|", "\r", csv.QUOTE_ALL)],
)
def test_quoted_columns_read_as_they_were_written(delimiter, ending, quoting, tmp_path):
    chance = random.Random(delimiter)
    pieces = [delimiter, '"', "\n", "\r\n", "\r", "\\", " ", "é", "a", "null"]
    rows = [tuple("".join(chance.choices(pieces, k=chance.randrange(4))) for _ in range(3)) for _ in range(40)]
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([("head\ner", "b", "c"), *rows, ("footer",)])
    settings = {**QUOTED, "field.delim": delimiter, "skip.header.line.count": "1", "skip.footer.line.count": "1"}

    for whole in (content.getvalue(), content.getvalue().removesuffix(ending)):
        assert read(tmp_path, whole, "text", "a:string,b:string,c:string", settings) == rows


def test_quoted_columns_have_types_and_nulls(tmp_path):
    content = '"1","\\N"\n\n"",\\N\nNULL,5" nail\n"007" ,"x",more\n2\n'
    expected = [("1", "\\N"), (None, None), (None, '5" nail'), ("7", "x"), ("2", None)]

    assert read(tmp_path, content, "text", "n:int,s:string", QUOTED) == expected
    assert read(tmp_path, '"a,b"', "text", "s:string", {**QUOTED, "areColumnsQuoted": "false"}) == [('"a',)]


@pytest.mark.parametrize("line", ['"open,b', '"a"b,c', '"a\\"b",c', 'a, "b,c"'])
def test_quotes_that_do_not_pair_are_refused(line, tmp_path):
    found = complaint(tmp_path, f'"two\nlines",b\n{line}\nc,d\n', "text", "a:string,b:string", QUOTED)
    assert "line 3: " in found
    assert "areColumnsQuoted" in found


@pytest.mark.parametrize(
    ("schema", "settings"),
    [("a:array<int>", {}), ("a:int", {"escape.delim": "\\"}), ("a:int", {"field.delim": '"'})],
)
def test_settings_that_contradict_quoted_columns_are_named(schema, settings):
    assert "areColumnsQuoted" in text.unsupported_setting("text", reading_of(schema, QUOTED | settings))


@pytest.mark.parametrize(("file_format", "settings"), [("text", QUOTED), ("json", {"jsonPath": "$"})])
def test_an_endless_record_is_refused_before_it_fills_memory(file_format, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    assert "longer than" in complaint(tmp_path, '"' + "x\n" * 200, file_format, "a:string", settings)
