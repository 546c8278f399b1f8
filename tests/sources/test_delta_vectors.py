import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

from icelift.formats.deletion_vector import cardinality, deleted_rows, inline_vector, vector_path
from icelift.formats.footer import UnusableFileError
from icelift.storage import Stores
from support.delta_logs import DeltaLog, add, bitmap, features, inline, metadata

ROWS = [0, 3, *range(70_000, 80_000), (2 << 32) + 5]


@pytest.fixture
def log(tmp_path):
    return DeltaLog(tmp_path / "a table")


def listed(log, vector):
    log.commit(features("deletionVectors"), metadata(), add("a", vector=vector))
    return log.inventory().files["deletes"][0].as_py()


def complaint(deletes):
    with pytest.raises(UnusableFileError) as caught:
        deleted_rows(Stores(), deletes)
    assert caught.value.code == "damaged-file"
    return caught.value.complaint


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("place", [None, {}, {"prefix": "ab"}, {"absolute": True}], ids=str)
def test_every_place_and_serialisation(log, place, native):
    in_log = inline(ROWS, bitmap(ROWS, native=native))
    deletes = listed(log, in_log if place is None else log.vectors([9], ROWS, native=native, **place)[1])
    assert cardinality(deletes) == len(ROWS)
    assert list(deleted_rows(Stores(), deletes)) == ROWS


def test_the_protocols_examples():
    deletes = inline_vector("wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", 40, 6)
    assert list(deleted_rows(Stores(), deletes)) == [3, 4, 7, 11, 18, 29]
    path = vector_path("s3://mytable", "ab^-aqEH.-t@S}K{vb[*k^")
    assert path == "s3://mytable/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"


def test_deltalake_leaves_out_the_same_rows(tmp_path):
    log = DeltaLog(tmp_path)
    vectors = [inline([1, 2, 7]), *log.vectors([0], [8, 9], prefix="x")]
    ids = [range(start, start + 10) for start in (0, 10, 20)]
    files = [log.data_file(f"{n}.parquet", pa.table({"id": ids[n]}), vector=vectors[n]) for n in range(3)]
    log.commit(features("deletionVectors"), metadata(), *files)
    deleted = [deleted_rows(Stores(), deletes) for deletes in log.inventory().files["deletes"].to_pylist()]
    theirs = QueryBuilder().register("t", DeltaTable(log.root)).execute("select id from t order by id").read_all()
    assert pa.table(theirs)["id"].to_pylist() == [row for row in range(30) if row % 10 not in deleted[row // 10]]


def test_a_vector_without_an_offset_is_the_first_in_its_file(log):
    (vector,) = log.vectors([4])
    del vector["offset"]
    assert list(deleted_rows(Stores(), listed(log, vector))) == [4]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:4] + b"\1" + content[5:], "bytes where the log says"),
        (lambda content: content[:-6] + b"\7" + content[-5:], "checksum"),
        (None, "missing"),
    ],
)
def test_a_spoilt_file(log, spoil, words):
    deletes = listed(log, log.vectors([1, 2])[0])
    (path,) = log.root.glob("*.bin")
    if spoil:
        path.write_bytes(spoil(path.read_bytes()))
    else:
        path.unlink()
    assert words in complaint(deletes)
    assert str(path) in complaint(deletes)


@pytest.mark.parametrize(
    ("vector", "words"),
    [
        (inline([1, 2]) | {"cardinality": 3}, "marks 2 rows where the log says 3"),
        (inline([1, 2]) | {"sizeInBytes": 8}, "bytes where the log says 8"),
        (inline([1]) | {"pathOrInlineDv": "~~~~~"}, "Z85"),
        (inline([1], b"PAR1" + bitmap([1])[4:]), "magic"),
        (inline([1], bitmap([1])[:4]), "bitmap"),
        (inline([1, 2], bitmap([1, 2])[:-2]), "bitmap"),
        (inline([1], bitmap([1], native=True)[:10]), "bitmap"),
    ],
)
def test_a_vector_at_odds_with_itself(log, vector, words):
    assert words in complaint(listed(log, vector))
