"""Delimited text and CSV, where tests/formats/test_serdes.py has no real reader to compare with."""

import pytest

from icelift.formats import text
from support.text_files import read, reading_of


def column(folder, values, file_format, type_name, settings=None):
    content = "".join(f"{value}\n" for value in values)
    return [value for (value,) in read(folder, content, file_format, f"a:{type_name}", settings)]


@pytest.mark.parametrize(
    ("type_name", "read_as"),
    [
        ("int", {"007": "7", "1.0": "1", "": None, "\\N": None, "abc": "abc", " 1": "? 1", "1.5": "?1.5"}),
        ("boolean", {"TRUE": "true", "yes": "?yes", "1": "?1", "maybe": "maybe"}),
        ("double", {" 1.5f": "1.5", "0.10": "0.10", "inf": "?inf", "-Infinity": "-Infinity"}),
        ("date", {"2024-1-2": "2024-1-2", "2024-01-02 00:00": "?2024-01-02 00:00", "soon": "soon"}),
        ("timestamp", {"2024-01-02": "?2024-01-02", "2024-01-02 03:04:05.123456789": "2024-01-02 03:04:05.123456789"}),
    ],
)
def test_junk_is_marked_only_where_a_cast_might_take_it(type_name, read_as, tmp_path):
    assert column(tmp_path, read_as, "text", type_name) == list(read_as.values())


def test_the_settings_of_newer_hives_are_followed(tmp_path):
    assert column(tmp_path, ["a|b"], "text", "array<string>", {"collection.delim": "|"}) == [["a", "b"]]
    assert column(tmp_path, ["QUJD"], "text", "binary", {"hive.serialization.decode.binary.as.base64": "false"}) == [
        b"QUJD"
    ]


def test_opencsv_has_the_types_that_athena_gives_it(tmp_path):
    content = '"19724","1704164645123","1",""\n2024-01-02,2024-01-02 03:04:05,,\n'

    assert read(tmp_path, content, "opencsv", "d:date,t:timestamp,n:int,s:string") == [
        ("2024-01-02", "2024-01-02 03:04:05.123Z", "1", ""),
        ("2024-01-02", "2024-01-02 03:04:05", None, ""),
    ]


@pytest.mark.parametrize("file_format", ["opencsv", "spark-csv"])
def test_a_line_break_inside_quotes_is_refused(file_format, tmp_path):
    with pytest.raises(ValueError, match=r"^line 2: .*quote"):
        read(tmp_path, '1,one\n2,"two\nlines"\n', file_format, "a:int,b:string")


@pytest.mark.parametrize("file_format", ["opencsv", "spark-csv"])
def test_csv_has_no_nested_columns(file_format):
    assert "'tags'" in text.unsupported_setting(file_format, reading_of("tags:array<string>"))


def test_sparks_header_is_the_first_line_that_is_neither_blank_nor_a_comment(tmp_path):
    content = "\n# made today\na,b\n1,x\n  \n#2,y\n3\n4,z,more"
    options = {"Header": "TRUE", "comment": "#"}

    assert read(tmp_path, content, "spark-csv", "a:int,b:string", options) == [("1", "x"), ("3", None), ("4", "z")]


def test_sparks_own_words_for_special_values_are_followed(tmp_path):
    options = {"lineSep": ";", "nanValue": "-999", "positiveInf": "big", "nullValue": "-"}

    assert read(tmp_path, "-999;big;-;1.5", "spark-csv", "a:double", options) == [
        ("NaN",),
        ("Infinity",),
        (None,),
        ("1.5",),
    ]
