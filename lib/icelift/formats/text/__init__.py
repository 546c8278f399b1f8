"""Delimited text, CSV and JSON, read as Hive's SerDes and Spark's sources read them."""

from icelift.formats.text.reader import FORMATS, read_batches, read_footer, unsupported_setting

__all__ = ["FORMATS", "read_batches", "read_footer", "unsupported_setting"]
