"""Finding and classing tables, the estate file, and the HTML report. Few files need no Spark."""

import json
import shutil
from contextlib import nullcontext
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake

import icelift
from icelift.catalogs.capabilities import Capabilities
from icelift.core.findings import Code, warning
from icelift.core.results.estate import TableAssessment
from icelift.core.units import GB
from icelift.estate.classify import classified
from icelift.estate.file import json_schema, parse_estate
from support.lake import contents
from support.live import live_in
from support.upkeep import foreign_table

CONF = Path(__file__).parents[2] / "conf"
MARKUP = "<img><script>alert(1) & {{ 7*7 }} '\" #: ${HOME}"


@pytest.fixture
def lake(dry_lake):
    return dry_lake


def assess(lake, *flags, **options):
    result = lake.run("assess", "--out", lake.folder / "out", *flags, target=None, **options)
    return result, {Path(t["source"]).name: t for t in (result["assessment"] or {"tables": ()})["tables"]}


def members(lake, text=None, *flags, **options):
    path = lake.folder / "out/estate.yaml"
    if text:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return lake.run("status", "--estate", path, *flags, source=False, target=None, **options)


def test_the_tables_below_a_prefix_are_found_classed_and_written_to_an_estate_file(lake):
    lake.put("README.md", b"about this lake")
    lake.write("sales/plain/a.parquet", {"id": [1, 2]})
    lake.write("logs/plain/2026/03/01/a.parquet", {"id": [1]})
    for p, rows in enumerate((1, 1, 20_000)):
        lake.write(f"sales/skewed/p={p}/a.parquet", {"id": range(rows)})
    lake.write("sales/unsigned/a.parquet", {"id": pa.array([1], pa.uint64())})
    lake.put("sales/torn/a.parquet", b"PAR1")
    lake.write("_scratch/hidden/a.parquet", {"id": [1]})
    write_deltalake(lake.source / "sales/delta", pa.table({"id": [1]}))
    foreign_table(lake, location=str(lake.source / "sales/done"))

    result, tables = assess(lake, "--target", "lake.{table}")
    assert {name: (t["kind"], t["complexity"], t["strategy"]) for name, t in tables.items()} == {
        "plain": ("parquet", "simple", "snapshot"),
        "skewed": ("parquet", "simple", "snapshot"),
        "unsigned": ("parquet", "simple", "ctas"),
        "torn": ("parquet", "complex", None),
        "delta": ("delta", "simple", "snapshot"),
    }
    assert result.finding("other-table-format")["count"] == 1
    assert (tables["plain"]["rewrite_bytes"], tables["plain"]["copy_bytes"]) == (0, 0)
    assert (tables["delta"]["rewrite_bytes"], tables["delta"]["copy_bytes"]) == (0, tables["delta"]["bytes"])
    assert (tables["skewed"]["partitions"], tables["skewed"]["rows"], tables["skewed"]["skew"] > 100) == (
        3,
        20_002,
        True,
    )

    drafted = yaml.safe_load((lake.folder / "out/estate.yaml").read_text())
    jsonschema.validate(drafted, json_schema())
    assert [one["source"].rpartition("/")[2] for one in drafted["tables"] if one.get("files") == "copy"] == ["delta"]
    assert [(one["wave"], one["target"], one["status"]) for one in members(lake)["estate"]] == [
        *(("1", f"lake.{name}", "pending") for name in ("delta", "plain", "skewed", "unsigned")),
        ("2", "lake.plain_2", "pending"),
        ("3", "lake.torn", "excluded"),
    ]
    before = contents(lake.folder / "out")
    assert "not-confirmed" in assess(lake, expect=3)[0].codes
    assert contents(lake.folder / "out") == before
    assert "never writes" in assess(lake, "--out", lake.source / "sales/plain/x", expect=2)[0]["error"]


def test_a_delta_table_is_to_be_copied_even_while_it_is_empty(lake):
    DeltaTable.create(lake.source, pa.schema([("id", pa.int64())]))
    assert assess(lake)[1]["source"]["copies"]
    assert yaml.safe_load((lake.folder / "out/estate.yaml").read_text())["tables"][0]["files"] == "copy"


def test_quick_mode_samples_and_says_so(lake):
    for number in range(100):
        lake.write(f"{number:03}.parquet", {"id": pa.array([number], pa.uint32() if number >= 75 else pa.int64())})
    result, tables = assess(lake, "--quick")
    table = tables["source"]
    assert (table["files"], table["sampled_files"] < 40, table["rows"]) == (100, True, pytest.approx(100, abs=3))
    assert table["unsafe_bytes"] == pytest.approx(assess(lake, "--yes")[1]["source"]["unsafe_bytes"], rel=0.15)
    assert "sampled" in [finding["code"] for finding in table["findings"]]
    assert result["assessment"]["quick"]


def test_a_catalog_shows_views_and_shared_locations(request, lake):
    live = live_in("glue", request, lake)
    live.put(1, [1])
    live.tables.create(live.database, "part", lake.source / "p=1", {"id": "bigint"})
    view = {
        "Name": "v",
        "TableType": "VIRTUAL_VIEW",
        "ViewOriginalText": "select * from t",
        "ViewExpandedText": "select * from t",
    }
    live.tables.glue.create_table(DatabaseName=live.database, TableInput=view)
    database = live.source.rpartition(".")[0]
    tables = assess(lake, source=database)[1]
    found = {
        name: (t["complexity"], t["strategy"], t["shares_location_with"], t["views"]) for name, t in tables.items()
    }
    assert found == {
        live.source: ("complex", "ctas", [f"{database}.part"], [f"{database}.v"]),
        f"{database}.part": ("complex", "ctas", [live.source], []),
    }
    assert "has no tables" in assess(lake, "--yes", source=f"{database}_typo", expect=2)[0]["error"]


def test_a_named_table_overrides_a_pattern_and_waves_keep_their_order(lake):
    for name in ("a", "b", "b_tmp"):
        lake.write(f"{name}/0.parquet", {"id": [1]})
    text = """
        defaults: {wave: "01", target: "x.{table}"}
        waves: [late, 01]
        tables:
          - {source: ../source/b, Wave: late}
          - {source: ../source/*, exclude: "*_tmp", target: "y.{database}_{table}"}
          - {source: ../source/nothing*}
    """
    result = members(lake, text)
    assert [(one["wave"], one["target"]) for one in result["estate"]] == [("late", "y.source_b"), ("01", "y.source_a")]
    assert "nothing*" in result.finding("no-data")["message"]
    assert "It has: late, 01" in members(lake, None, "--wave", "1", expect=2)["error"]
    assert "matches typo" in members(lake, None, "--only", "source/a,typo", expect=2)["error"]
    estate = ["--estate", lake.folder / "out/estate.yaml", "--warehouse", lake.warehouse]
    assert [icelift.main([command, *estate]) for command in ("sync", "verify", "cutover", "finalize")] == [0, 3, 3, 3]
    assert (icelift.main(["status", *estate, "--html", lake.source / "a/x"]), (lake.source / "a/x").exists()) == (
        2,
        False,
    )
    assert "is empty" in members(lake, None, "--wave", " ", expect=2)["error"]
    assert "Leave one out" in members(lake, None, "--target", "x.a", expect=2)["error"]
    assert (
        "Give ../source/a a `wave`"
        in members(lake, "tables: [{source: ../source/*, wave: 2}, ../source/a]", expect=2)["error"]
    )
    assert "has no tables" in members(lake, "tables: [../source/typo*]", expect=2)["error"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("tables: []", "needs `tables:`"),
        ("version: 2\ntables: [a]", "newer icelift"),
        ("tabels: [a]", "Did you mean 'tables'"),
        (
            "tables: [{source: a, partitionby: x}]",
            "table 1 (a): unknown key 'partitionby'. Did you mean 'partition-by'",
        ),
        ("tables: [a, {source: b, sort-by: 'x dsc'}]", "table 2 (b): sort-by: expected"),
        ("tables: [{source: a, strategy: copy}]", "not a choice"),
        ("tables: [{target: x.y}]", "needs a `source:`"),
        ("tables:\n- source: a\n  target: {table}", "Put quotes"),
        ("tables: [{source: a, target: '{db}.x'}]", "has no {db}"),
        ("tables: [a, ./a]", "twice"),
        ("defaults: {target: x.y}\ntables: [a, b]", "sends both"),
        ("waves: [1]\ntables: [{source: a, wave: 2}]", "lists only 1"),
        ("tables: [{source: a, location: b/x}, b]", "overlaps"),
        ("tables: [hvie.sales.*]", "no catalog 'hvie'"),
        ("tables: [{source: a, pause-command: x}]", "needs --resume-command"),
    ],
)
def test_a_mistake_in_an_estate_file_is_named(lake, text, complaint):
    assert complaint in members(lake, text, expect=2)["error"]


@pytest.mark.parametrize("path", sorted(CONF.glob("estates/*.yaml")), ids=lambda path: path.stem)
def test_the_examples_pass_the_parser_and_the_published_schema(path):
    schema, content = json.loads((CONF / "estate.schema.json").read_text()), yaml.safe_load(path.read_text())
    assert schema == json_schema()
    jsonschema.validate(content, schema)
    assert len(parse_estate(path.read_text(), str(path)).entries) == len(content["tables"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"tables": [{"source": "a", "sortby": "id"}]}, schema)


@pytest.mark.parametrize(("retention", "is_valid"), [("7d", True), (0, True), (7, False), (True, False)])
def test_the_schema_takes_the_durations_that_the_parser_takes(retention, is_valid):
    content = {"tables": [{"source": "/a", "target": "db.a", "retention": retention}]}
    assert jsonschema.Draft202012Validator(json_schema()).is_valid(content) is is_valid
    with nullcontext() if is_valid else pytest.raises(icelift.UsageError, match="retention"):
        parse_estate(json.dumps(content), "estate.yaml")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def odd_estate(lake):
    lake.write(f"{MARKUP}/a.parquet", {MARKUP: pa.array([1], pa.uint64())})
    for name, files in (("nine", 9), ("ten", 10)):
        for number in range(files):
            lake.write(f"{name}/{number}.parquet", {"id": [1]})
    assess(lake)
    return lake.folder / "out/assessment.html"


def test_names_stay_text_in_the_page_and_in_the_estate_file(lake):
    page = Page(odd_estate(lake).read_text())
    assert str(lake.source / MARKUP) in page.texts
    assert ("img" in page.tags, {link[0] for link in page.links}) == (False, {"#"})
    assert str(lake.source / MARKUP) in [one["source"] for one in members(lake)["estate"]]

    foreign_table(lake, f"db.{MARKUP}", appends=6)
    for text in (
        icelift.health("db", warehouse=lake.warehouse).to_html(),
        icelift.health("db", warehouse=lake.warehouse)._repr_html_(),
    ):
        assert "img" not in Page(text).tags
        assert any(MARKUP in piece for piece in Page(text).texts)


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_browser_sorts_the_list_by_value_and_runs_nothing_else(lake):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, events = browser.new_page(), []
        for event in ("dialog", "pageerror", "console", "request"):
            page.on(event, lambda _, event=event: events.append(event))
        page.goto(odd_estate(lake).as_uri())
        tables = page.locator("table", has_text="core hours").first
        for order in ([MARKUP, "nine", "ten"], ["ten", "nine", MARKUP]):
            tables.get_by_role("button", name="files").click()
            assert [Path(text).name for text in tables.locator("tbody a").all_text_contents()] == order
        tables.locator("tbody a").first.click()
        assert page.locator("section:target h2").text_content().startswith(str(lake.source / "ten"))
        assert (events, page.locator("img").count()) == (["request"], 0)


@pytest.mark.extra
def test_small_tables_fill_the_first_wave_and_decisions_come_first(request, lake, capsys):
    live = live_in("glue", request, lake)
    live.put(1, [1], compression="brotli")
    lake.put("p=1/.f0.parquet.crc", b"x")
    folder = lake.folder / "codes"
    folder.mkdir()
    live.tables.create(live.database, "codes", folder, {"cc": "char(3)", "at": "array<timestamp>"})
    live.tables.create(live.database, "events", lake.folder / "events", {"at": "timestamp"})
    (lake.folder / "events").mkdir()
    for name, rows in {"raw/plain": {"id": [1]}, "raw/zoned": {"at": pa.array([1], pa.timestamp("us", "UTC"))}}.items():
        (lake.folder / name).mkdir(parents=True)
        pq.write_table(pa.table(rows), lake.folder / name / "a.parquet", data_page_version="1.0")

    tables = assess(lake, "--source", lake.folder / "raw", source=live.source.rpartition(".")[0])[1]

    found = {
        name.rpartition(".")[2]: (t["complexity"], [d["topic"] for d in t["decisions"]]) for name, t in tables.items()
    }
    assert found == {
        "t": ("simple", []),
        "codes": ("medium", ["char", "timestamps"]),
        "events": ("simple", ["timestamps"]),
        "plain": ("simple", []),
        "zoned": ("simple", []),
    }
    shown, page = capsys.readouterr().out, Page((lake.folder / "out/assessment.html").read_text()).texts
    assert shown.index("To decide") < shown.index("Tables\n") < shown.index("id long, p int; by p")
    assert page.index("To decide") < page.index("Overview") < page.index("list<timestamptz>")
    assert (".crc" in shown + "".join(page), page.count("Managed migration")) == (False, 3)
    draft = (lake.folder / "out/estate.yaml").read_text().replace("# timestamps:", "timestamps:")
    chosen = {Path(t["source"]).name: t.get("timestamps") for t in yaml.safe_load(draft)["tables"]}
    assert (chosen["zoned"], len(members(lake, draft.replace("# char:", "char:"))["estate"])) == ("instant", 5)


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"bytes": GB, "unsafe_bytes": GB, "skew": 50}, "simple"),
        ({"bytes": 50 * GB, "unsafe_bytes": GB}, "simple"),
        ({"bytes": 50 * GB, "unsafe_bytes": 20 * GB}, "medium"),
        ({"bytes": 50 * GB, "skew": 50}, "medium"),
        ({"bytes": 2000 * GB, "unsafe_bytes": 1500 * GB}, "complex"),
        ({"findings": (warning(Code.ORC_REGISTERED, ""),)}, "simple"),
        ({"findings": (warning(Code.UNREGISTERED_FOLDER, ""),)}, "medium"),
    ],
)
def test_a_class_comes_from_risk_and_effort(figures, expected):
    assert classified(TableAssessment("t", "hive", **figures), Capabilities()).complexity == expected


def test_a_folder_with_the_embedded_catalogs_name_is_a_folder(lake, monkeypatch):
    lake.write("icelift/orders/a.parquet", {"id": [1]})
    monkeypatch.chdir(lake.source)
    assert list(assess(lake, source="icelift")[1]) == ["orders"]
