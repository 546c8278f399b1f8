"""ORC files, and the same with their footers changed to what other writers leave."""

import io

import pyorc

from icelift.formats.orc import ColumnStatistics, FileFooter, PostScript


def orc_file(schema, rows, **options):
    sink = io.BytesIO()
    with pyorc.Writer(sink, schema, **{"compression": pyorc.CompressionKind.NONE, **options}) as writer:
        writer.writerows(rows)
    return sink.getvalue()


def with_tail(content, change=lambda footer: None, pack=lambda raw: raw, **script_fields):
    """`content` is not compressed. Protobuf keeps the fields that icelift does not declare."""
    end = len(content) - 1 - content[-1]
    script = PostScript.FromString(content[end:-1])
    start = end - script.footer_length
    footer = FileFooter.FromString(content[start:end])
    change(footer)
    packed = pack(footer.SerializeToString())
    script.MergeFrom(PostScript(**{"footer_length": len(packed), **script_fields}))
    return content[:start] + packed + script.SerializeToString() + bytes([script.ByteSize()])


def with_statistics(content, *columns):
    """A dict of fields for each type, the root first."""

    def change(footer):
        footer.statistics[:] = [ColumnStatistics(**fields).SerializeToString() for fields in columns]

    return with_tail(content, change)


def chunk(packed, original=False):
    return (len(packed) * 2 + original).to_bytes(3, "little") + bytes(packed)
