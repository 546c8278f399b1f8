"""From a storage descriptor to a file format, and to how its files are read."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace
from typing import NamedTuple

from icelift.core.columns import Column
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.hive_types import parse_hive_type
from icelift.core.inventory import Contest, Match, Reading
from icelift.core.read_options import ReadOptions
from icelift.core.redaction import is_secret
from icelift.formats.avro import TABLE_SCHEMA
from icelift.formats.engine_formats import COLUMN_TYPES, COLUMNS, INPUT_FORMAT, SERDE, SERDE_CLASS
from icelift.formats.writer_signs import Signs, habits_of, signs_in
from icelift.metastore.parameters import PARSING, is_volatile
from icelift.metastore.spark_table import provider_of
from icelift.metastore.table import Descriptor, HiveTable
from icelift.sources.hive.crawler import CLOUDTRAIL_RECORDS, crawler_settings
from icelift.sources.hive.declaration import is_bookkeeping
from icelift.sources.hive.symlinks import is_symlinked
from icelift.sources.hive.table_types import COPY_IT, is_full_acid

_BINARY = ("parquet", "orc", "avro")
_PROVIDERS = {**{name: name for name in _BINARY}, "csv": "spark-csv", "json": "spark-json"}
_SERDES = {
    "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe": "parquet",
    "parquet.hive.serde.ParquetHiveSerDe": "parquet",
    "org.apache.hadoop.hive.ql.io.orc.OrcSerde": "orc",
    "org.apache.hadoop.hive.serde2.avro.AvroSerDe": "avro",
    "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe": "text",
    "org.apache.hadoop.hive.serde2.OpenCSVSerde": "opencsv",
    "org.apache.hadoop.hive.serde2.JsonSerDe": "json",
    "org.apache.hive.hcatalog.data.JsonSerDe": "json",
    "org.apache.hcatalog.data.JsonSerDe": "json",
    "com.amazon.emr.hive.serde.CloudTrailSerde": "json",
    "org.openx.data.jsonserde.JsonSerDe": "openx-json",
}
_INPUT_FORMATS = {
    "parquet": ("MapredParquetInputFormat", "DeprecatedParquetInputFormat"),
    "orc": ("OrcInputFormat",),
    "avro": ("AvroContainerInputFormat",),
}
_TEXT_INPUT, _CLOUDTRAIL_INPUT = "org.apache.hadoop.mapred.TextInputFormat", "CloudTrailInputFormat"
_ALWAYS_POSITIONAL = ("text", "opencsv", "spark-csv", "multiline-csv")
_CONTESTED = ("parquet", "orc")
_POSITIONAL_IF = {
    "parquet": ("parquet.column.index.access",),
    "orc": ("orc.force.positional.evolution", "orc.column.index.access"),
    "avro": ("positionalfieldmatching",),
}
# These change with the table's place or columns, and no reader uses them.
_VOLATILE = ("path", "paths", "serialization.ddl", "serialization.lib")


class FileKind(NamedTuple):
    """The format of a partition's files, and how they are read."""

    format: str
    reading: Reading
    is_symlinked: bool = False

    @property
    def token_suffix(self) -> str:
        """Text has other rows under other settings, so a change of those must count as a change of the file."""
        if self.format in _BINARY or not self.reading.settings:
            return ""
        return ":" + hashlib.sha256(json.dumps(self.reading.settings).encode()).hexdigest()[:12]


def format_of(table: HiveTable, own: Descriptor, owner: str) -> str:
    """Refuses what we cannot read. Spark reads every partition of a datasource table with the table's provider."""
    if provider := provider_of(table):
        if provider not in _PROVIDERS:
            raise _unreadable(owner, f"Spark's data source {provider}")
        is_multi_line = (table.descriptor.option("multiLine") or "").lower() == "true"
        return f"multiline-{provider}" if is_multi_line and provider not in _BINARY else _PROVIDERS[provider]
    own = _filled_in(own, table.descriptor)
    if not own.serde:
        if not own.input_format and (guess := table.parameter("classification").lower()) in _BINARY:
            return guess  # all that Glue's own jobs need
        raise _unreadable(owner, "no SerDe")
    name, reader = _SERDES.get(own.serde, SERDE), _input_format(own).rpartition(".")[2]
    if name in _BINARY:
        if own.input_format and reader not in _INPUT_FORMATS[name] and not is_symlinked(own):
            raise _unreadable(owner, f"the input format {own.input_format}")
        return name
    is_plain = reader == "TextInputFormat" or (reader == _CLOUDTRAIL_INPUT and name.endswith("json"))
    return name if is_plain and not has_union(own) else SERDE


def written_format(table: HiveTable, own: Descriptor, owner: str) -> str:
    """Of the files that its folder is to be given."""
    return "symlink manifests" if is_symlinked(_filled_in(own, table.descriptor)) else format_of(table, own, owner)


def has_union(descriptor: Descriptor) -> bool:
    return any("uniontype<" in field.type.lower() for field in descriptor.columns)


def _input_format(own: Descriptor) -> str:
    """That of the data files, which behind a manifest are text unless the SerDe says otherwise."""
    return _TEXT_INPUT if is_symlinked(own) or not own.input_format else own.input_format


def is_avro(table: HiveTable) -> bool:
    return (provider_of(table) or _SERDES.get(table.descriptor.serde)) == "avro"


@dataclass(frozen=True)
class Readings:
    """Gives the kind of file that each storage descriptor of a table stands for."""

    table: HiveTable
    columns: tuple[Column, ...]
    avro_schema: str | None
    read: ReadOptions

    def of(self, own: Descriptor, owner: str) -> FileKind:
        name = format_of(self.table, own, owner)
        own = self.table.descriptor if provider_of(self.table) else _filled_in(own, self.table.descriptor)
        parameters = self._parameters(own)
        reading = Reading(self.columns, settings=self._settings(name, own, parameters), calendar=self.read.calendar)
        reading = replace(reading, is_acid=is_full_acid(self.table))
        stated = {
            value.strip().lower() for key, value in parameters.items() if key.lower() in _POSITIONAL_IF.get(name, ())
        }
        chosen = self.read.match_columns if name in _CONTESTED else None
        if name in _CONTESTED and not (chosen or stated or provider_of(self.table)):
            is_likely = habits_of(Signs(keys=signs_in(self.table.parameters.items()))).reads_by_position == name
            reading = replace(reading, contested=Contest.LIKELY if is_likely else Contest.POSSIBLE)
        elif name == SERDE:
            reading = replace(reading, columns=self._as_stored(own), match=Match.POSITION)
        elif name in _ALWAYS_POSITIONAL or (chosen == "position" if chosen else "true" in stated):
            # Hive reads no further than the columns that the partition was made with.
            shorter = own.columns and own.columns != self.table.descriptor.columns
            columns = self.columns[: len(own.columns)] if shorter else self.columns
            reading = replace(reading, columns=columns, match=Match.POSITION)
        return FileKind(name, reading, is_symlinked(own))

    def _as_stored(self, own: Descriptor) -> tuple[Column, ...]:
        """A partition keeps the types that it was written with, and its columns go by position."""
        pairs = zip(self.columns, own.columns or self.table.descriptor.columns, strict=False)
        return tuple(parse_hive_type(column.name, field.type) for column, field in pairs)

    def _parameters(self, own: Descriptor) -> dict[str, str]:
        """As Hive lays them: the table's SerDe's, then the table's, then those that a partition has changed."""
        table = self.table.descriptor
        if provider_of(self.table):
            return dict(table.serde_parameters)
        inherited = dict(table.serde_parameters if own.serde == table.serde else ())
        changed = {key: value for key, value in own.serde_parameters if inherited.get(key) != value}
        return {**inherited, **self.table.parameters, **changed}

    def _settings(self, name: str, own: Descriptor, parameters: dict[str, str]) -> tuple[tuple[str, str], ...]:
        if name in _BINARY:
            return ((TABLE_SCHEMA, self.avro_schema),) if name == "avro" and self.avro_schema else ()
        of_serde = dict(own.serde_parameters)
        crawled = {} if self.read.crawler_settings == "ignore" else crawler_settings(self.table, name)
        unwanted = (*_VOLATILE, "serialization.format") if provider_of(self.table) else _VOLATILE
        kept = {
            key: value
            for key, value in parameters.items()
            if key.lower() not in unwanted and (PARSING.fullmatch(key) or (key in of_serde and not is_secret(key)))
        }
        if name == SERDE:  # whose own settings may have any name, and be among the table's
            kept = {key: value for key, value in parameters.items() if key in kept or _may_steer(key)}
            fields = own.columns or self.table.descriptor.columns
            kept |= {SERDE_CLASS: own.serde, INPUT_FORMAT: _input_format(own)}
            kept |= {COLUMNS: ",".join(one.name for one in fields), COLUMN_TYPES: ",".join(one.type for one in fields)}
        elif own.input_format.endswith(_CLOUDTRAIL_INPUT):  # which is Amazon's own, and on no class path but EMR's
            crawled = dict([CLOUDTRAIL_RECORDS])
        return tuple(sorted((kept | crawled).items()))


def _may_steer(key: str) -> bool:
    return not (is_bookkeeping(key) or is_volatile(key) or is_secret(key))


def _filled_in(own: Descriptor, table: Descriptor) -> Descriptor:
    """Glue accepts a partition that has nothing but a location."""
    if own.serde or own.input_format not in ("", table.input_format):
        return own
    return replace(table, columns=own.columns)


def _unreadable(owner: str, what: str) -> RefusedError:
    message = f"{owner} is stored with {what}, which icelift cannot read. {COPY_IT}"
    return RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))
