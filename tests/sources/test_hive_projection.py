from datetime import datetime

import pytest

from icelift.core.errors import RefusedError
from icelift.core.hive_types import parse_hive_type
from icelift.core.inventory import decode_folder, rows_of
from icelift.core.partition_filter import parse_filter
from icelift.core.progress import Silent
from icelift.metastore.table import Descriptor, Field, HiveTable
from icelift.sources.hive.inventory import list_table
from icelift.sources.hive.projection import projected_key
from icelift.storage import Stores
from support.hive_tables import STORED

NOW = datetime(2024, 3, 31, 10, 30)
INJECTED = {"type": "injected"}


def integers(ends, **more):
    return {"type": "integer", "range": ends, **more}


def dates(form, ends, interval="1", unit=None):
    return {"type": " DATE ", "format": form, "range": ends, "interval": interval} | (
        {"interval.unit": unit} if unit else {}
    )


def listing(root, keys, *files, template=None, condition=""):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"data")
    parameters = {f"projection.{key}.{name}": text for key in keys for name, text in keys[key].items()}
    parameters |= {"projection.enabled": "TRUE", "storage.location.template": (template or "").replace("~", str(root))}
    descriptor = Descriptor((Field("id", "int"),), serde=STORED["parquet"][0])
    fields = tuple(Field(key.lower(), "string") for key in keys)
    table = HiveTable("db", "t", location=str(root), descriptor=descriptor, keys=fields, parameters=parameters)
    return list_table(table, list, Stores(), "c.db.t", parse_filter(condition), Silent())


def placed(inventory):
    rows = rows_of(inventory.files, "path", "folder")
    return {path.removeprefix(f"{inventory.root}/"): tuple(decode_folder(folder).values()) for path, folder in rows}


@pytest.mark.parametrize(
    ("settings", "inside", "outside"),
    [
        ({"type": "enum", "values": "a, b"}, ["a", " b"], ["b", "A"]),
        (integers(" -1, 0010"), ["-1", "0", "10"], ["11", "01", "+1", "x"]),
        (integers("1,100", digits="2", interval="3"), ["01", "04", "100"], ["1", "02", "004"]),
        (dates("yyyy-MM-dd", "NOW-1MONTH,NOW"), ["2024-02-29", "2024-03-31"], ["2024-02-28", "2024-04-01", "2024-3-1"]),
        (dates("yyyyMM", "202311, NOW + 1 YEARS", "2"), ["202311", "202401", "202503"], ["202312", "202505", "202413"]),
        (
            dates("yyyy/MM/dd/HH", "2024/01/01/00,NOW", "6", "HOURS"),
            ["2024/03/31/06"],
            ["2024/03/31/12", "2024/01/01/01"],
        ),
        (dates("d-MMM-yy", "1-Jan-24,NOW", "1", "weeks"), ["8-Jan-24"], ["9-Jan-24", "08-Jan-24"]),
        (dates("'y='yyyy/DDD'T'HH", "y=2024/001T00,NOW"), ["y=2024/060T23"], ["y=2024/367T00"]),
        (dates("yyyy", "2020,NOW", "1", "DAYS"), ["2020", "2024"], ["2019", "2025"]),
    ],
)
def test_the_values_of_a_key(settings, inside, outside):
    value = projected_key(parse_hive_type("k", "string"), settings, NOW)
    assert [value(text) for text in inside + outside] == inside + [None] * len(outside)


@pytest.mark.parametrize(("kind", "expected"), [("date", "2024-02-29"), ("timestamp", "2024-02-29 07:00:00")])
def test_a_date_is_given_in_the_form_of_its_declared_type(kind, expected):
    value = projected_key(parse_hive_type("k", kind), dates("dd.MM.yyyy-HH", "01.01.2024-00,NOW"), NOW)
    assert value("29.02.2024-07") == expected


def test_the_default_layout(tmp_path):
    files = ["a=x%2Fy/b=1/f", "a=x%2Fy/b=1/sub/f", "a=z/b=3/f", "a=z/f", "_temporary/a=z/b=1/f"]
    inventory = listing(tmp_path, {"A": INJECTED, "b": integers("1,2")}, *files)
    assert placed(inventory) == dict.fromkeys(files[:2], ("x/y", "1"))
    assert {finding.code: finding.count for finding in inventory.findings} == {
        "partition-projection": None,
        "subfolder": 1,
        "hidden-file": 1,
        "unfinished-job": 1,
        "unregistered-folder": 2,
    }


def test_values_can_adjoin_and_repeat(tmp_path):
    keys = {"a": integers("2020,2030"), "b": integers("1,12")}
    inventory = listing(tmp_path, keys, "2024/202411/f", "2024/20241/f", "2024/20251/f", template="~/${a}/${A}${b}/")
    assert placed(inventory) == {"2024/202411/f": ("2024", "11"), "2024/20241/f": ("2024", "1")}


def test_a_folder_that_fits_in_two_ways_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="both a=x/b=y-z and a=x-y/b=z"):
        listing(tmp_path, {"a": INJECTED, "b": INJECTED}, "x-y-z/f", template="~/${a}-${b}")


def test_the_template_may_name_hidden_folders_but_an_injected_key_may_not(tmp_path):
    inventory = listing(tmp_path, {"a": INJECTED}, "x/_raw/f", ".staging/_raw/f", template="~/${a}/_raw")
    assert placed(inventory) == {"x/_raw/f": ("x",)}


def test_a_template_outside_the_root_is_pruned_by_a_filter(tmp_path):
    (tmp_path / "logs/b").mkdir(parents=True)
    (tmp_path / "logs/b/loop").symlink_to(tmp_path / "logs")
    keys = {"a": INJECTED, "day": dates("yyyy/MM", "NOW-900YEARS,NOW")}
    template = f"{tmp_path}/logs/${{a}}/${{day}}"
    inventory = listing(tmp_path / "t", keys, "../logs/a/2024/01/f", template=template, condition="a = a")
    assert placed(inventory) == {f"{tmp_path}/logs/a/2024/01/f": ("a", "2024/01")}
    assert inventory.other_roots == (f"{tmp_path}/logs",)
    assert "relative to NOW" in inventory.findings[0].message


@pytest.mark.parametrize(
    ("settings", "template", "complaint"),
    [
        ({}, None, "projection.k.type is not set"),
        ({"type": "list"}, None, "none of enum"),
        (integers("1"), None, "two ends"),
        (integers("1,x"), None, "no integer"),
        (integers("1,2", interval="0"), None, "not positive"),
        (dates("YYYY-ww", "2024-01,NOW"), None, "has YYYY"),
        (dates("yyyy", "24,NOW"), None, "not in the key's format"),
        (dates("yyyy", "2024,NOW", "1", "AGES"), None, "AGES"),
        (INJECTED, "~/${other}", "must name each of k"),
        (INJECTED, "s3://logs-${k}/t", "bucket's name"),
    ],
)
def test_projections_that_cannot_be_followed(tmp_path, settings, template, complaint):
    with pytest.raises(RefusedError, match=complaint):
        listing(tmp_path, {"k": settings}, template=template)
