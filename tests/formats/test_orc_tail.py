"""ORC's tail is read without a native reader: whatever it lacks or gets wrong is unknown, or refused by name."""

import random
import zlib
from datetime import date

import cramjam
import pyorc
import pytest
from lzallright import LZOCompressor

from icelift.core.findings import Code
from icelift.core.limits import MAX_COLUMNS, MAX_DEPTH
from icelift.formats import orc
from icelift.formats.footer import Hazard, UnusableFileError
from icelift.formats.orc import Codec, Type, WriterId, read_footer, read_tail
from support.orc_files import chunk, orc_file, with_statistics, with_tail

NUMBERS = orc_file("struct<v:int>", [(1,), (None,), (3,)])
PACKERS = {
    Codec.ZLIB: lambda raw: zlib.compress(raw, wbits=-15),
    Codec.SNAPPY: cramjam.snappy.compress_raw,
    Codec.LZO: lambda raw: LZOCompressor().compress(raw),
    Codec.LZ4: lambda raw: cramjam.lz4.compress_block(raw, store_size=False),
    Codec.ZSTD: cramjam.zstd.compress,
}
UNKNOWN = (None, None, None)


class Held:
    def __init__(self, content):
        self.content, self.requests = content, 0

    def read(self, path, start=0, length=None):
        self.requests += 1
        return self.content[start : start + length]


def footer_of(content):
    return read_footer(Held(content), "/f", len(content))


def proven(content):
    return [(nulls, lower, upper) for _, _, nulls, _, lower, upper in footer_of(content).leaves.plain()]


def refusal(content):
    with pytest.raises(UnusableFileError) as error:
        footer_of(content)
    return error.value.code


def with_types(*types):
    def change(footer):
        footer.types[:] = [Type(**fields).SerializeToString() for fields in types]

    return with_tail(NUMBERS, change)


def struct(*subtypes):
    return {"kind": 12, "subtypes": subtypes, "field_names": [b"c%d" % number for number in subtypes]}


@pytest.mark.parametrize("codec", ["NONE", "ZLIB", "SNAPPY", "LZ4", "ZSTD"])
def test_a_footer_of_many_blocks_takes_two_requests_at_most(codec):
    names = [f"{'c' * 1000}{number}" for number in range(100)]
    options = {"compression": pyorc.CompressionKind[codec], "compression_block_size": 4096, "memory_block_size": 4096}
    file = Held(orc_file(f"struct<{':date,'.join(names)}:date>", [(date(1969, 12, 31),) * 100], **options))
    footer = read_footer(file, "/f", len(file.content))

    assert ([column.name for column in footer.layout.columns], footer.leaves[99][-2:]) == (names, (-1, -1))
    assert file.requests == (1 if len(file.content) < 64 * 1024 else 2)
    assert footer.layout.hazards == ((Hazard(Code.CODEC, None, "LZ4"),) if codec == "LZ4" else ())


@pytest.mark.parametrize("codec", PACKERS)
def test_chunks_may_be_compressed_or_not(codec):
    def pack(raw):
        return chunk(PACKERS[codec](raw[:20])) + chunk(raw[20:], original=True)

    assert proven(with_tail(NUMBERS, pack=pack, compression=codec)) == [(1, 1, 3)]


@pytest.mark.parametrize("codec", PACKERS)
def test_a_footer_that_expands_past_the_limit(codec, monkeypatch):
    monkeypatch.setattr(orc, "MAX_FOOTER_BYTES", 100_000)
    bomb = chunk(PACKERS[codec](bytes(60_000))) * 2
    assert refusal(with_tail(NUMBERS, pack=lambda _: bomb, compression=codec, block_size=2**60)) is Code.OVER_LIMIT


def test_the_tail_names_its_writer():
    def as_trino(footer):
        footer.writer, footer.software_version = 4, b"434"

    content = with_tail(NUMBERS, as_trino)
    tail = read_tail(Held(content), "/f", len(content))
    assert (tail.writer, tail.software_version) == (WriterId.TRINO, "434")


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ({"values": 2, "has_null": True, "integers": {"minimum": 0, "maximum": 3}}, (1, 0, 3)),
        ({"values": 2, "has_null": True}, (1, None, None)),
        ({"values": 0, "has_null": True, "integers": {"minimum": 0, "maximum": 0}}, (3, None, None)),
        ({"values": 3, "integers": {"minimum": 1, "maximum": 3}}, (0, 1, 3)),
        ({"values": 3, "integers": {"maximum": 3}}, (0, None, None)),
        ({"values": 3, "integers": {"minimum": 3, "maximum": 1}}, (0, None, None)),
        ({"values": 3, "integers": {"minimum": 1, "maximum": 2**31}}, (0, None, None)),
        ({"values": 3, "strings": {"minimum": b"a", "maximum": b"b"}}, (0, None, None)),
        ({"values": 0, "has_null": False}, UNKNOWN),
        ({"values": 0}, UNKNOWN),
        ({"values": 2, "integers": {"minimum": 1, "maximum": 3}}, UNKNOWN),
        ({"values": 3, "has_null": True}, UNKNOWN),
        ({"values": 4, "has_null": False}, UNKNOWN),
        ({"has_null": True}, UNKNOWN),
    ],
    ids=str,
)
def test_statistics_count_only_where_they_are_whole_and_agree(found, expected):
    assert proven(with_statistics(NUMBERS, {"values": 3}, found)) == [expected]


def test_a_footer_with_no_statistics():
    assert proven(with_statistics(NUMBERS)) == [UNKNOWN]


def test_a_file_with_no_index_proves_nothing_at_any_depth():
    content = orc_file("struct<s:struct<a:int>,l:array<int>>", [((1,), [None])])
    assert proven(with_statistics(content, *[{"values": 0, "has_null": False}] * 5)) == [UNKNOWN, UNKNOWN]


@pytest.mark.parametrize(
    ("values", "expected"), [(["a", "z" * 2000], None), (["a", "\ufffd"], None), (["", "b"], b"b")]
)
def test_a_string_bound_must_be_a_value_of_the_column(values, expected):
    content = orc_file("struct<v:string>", [(value,) for value in values])
    strings = {"minimum": values[0].encode()} | ({"maximum": values[1].encode()} if len(values[1]) < 1024 else {})
    assert proven(with_statistics(content, {"values": 2}, {"values": 2, "strings": strings}))[0][2] == expected


def test_the_first_writers_bounds_are_not_used():
    assert proven(with_tail(NUMBERS, writer_version=0)) == [(1, None, None)]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        pytest.param(with_types(), Code.DAMAGED_FILE, id="no types"),
        pytest.param(with_types(struct(0)), Code.DAMAGED_FILE, id="cycle"),
        pytest.param(with_types(struct(1)), Code.DAMAGED_FILE, id="missing type"),
        pytest.param(with_types(struct(1), {"kind": 11, "subtypes": [2]}, {}), Code.DAMAGED_FILE, id="half a map"),
        pytest.param(with_types(struct(1), {"kind": 14, "precision": 99}), Code.DAMAGED_FILE, id="decimal"),
        pytest.param(with_types(struct(1), {"kind": 99}), Code.UNREADABLE_FILE, id="later type"),
        pytest.param(with_types(*(struct(n + 1) for n in range(MAX_DEPTH + 1)), {}), Code.OVER_LIMIT, id="deep"),
        pytest.param(with_types(struct(*range(1, MAX_COLUMNS + 2))), Code.OVER_LIMIT, id="wide"),
        pytest.param(with_tail(NUMBERS, footer_length=2**40), Code.DAMAGED_FILE, id="long footer"),
        pytest.param(with_tail(NUMBERS, compression=6), Code.UNREADABLE_FILE, id="brotli"),
        pytest.param(with_tail(NUMBERS, lambda f: setattr(f, "rows", 9)), Code.DAMAGED_FILE, id="rows"),
        pytest.param(with_tail(NUMBERS, lambda f: setattr(f, "encryption", b"\n\0")), Code.UNREADABLE_FILE, id="keys"),
        pytest.param(NUMBERS[:3] + NUMBERS[80:], Code.DAMAGED_FILE, id="no stripe"),
    ],
)
def test_tails_that_cannot_be_used(content, code):
    assert refusal(content) is code


@pytest.mark.parametrize("codec", ["NONE", "ZLIB", "SNAPPY", "LZ4", "ZSTD"])
def test_a_damaged_tail_gives_the_right_count_or_a_refusal(codec):
    schema = "struct<a:string,b:map<int,array<decimal(9,2)>>,c:uniontype<int,date>>"
    whole = orc_file(schema, [("x", {}, 1)] * 7, compression=pyorc.CompressionKind[codec])
    draw, counts = random.Random(0), set()
    for _ in range(400):
        content = bytearray(whole)
        content[-draw.randrange(1, 200)] = draw.randrange(256)
        try:
            counts.add(footer_of(bytes(content)).rows)
        except UnusableFileError:
            counts.add(None)
    assert counts == {7, None}
