"""Each writer stores a drawn table with settings drawn too, and then reads it back. That reading is the truth."""

from typing import NamedTuple

import duckdb
import fastparquet
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from icelift.spark.frames import to_arrow
from support.drawn import tables
from support.drawn.tables import COMMON, INSTANT, KEY, LOCAL, UNSIGNED, Repertoire, draw_table
from support.hive_tables import NULL, MetastoreTables

TIMESTAMPS = [pa.timestamp(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "UTC", "Asia/Kolkata")]
INTERVALS = {"interval '1-2' year to month": (14, 0, 0), "interval '3' day": (0, 3, 0)}
CATEGORY = pa.dictionary(pa.int32(), pa.string())


class Written(NamedTuple):
    reading: list  # Arrow tables
    source: str | None = None  # its name in a catalog, if it has one
    names_its_calendar: bool = True
    has_doubtful_key: bool = False  # a folder that the writer reads as null, and other engines as text


def settle(chance, **choices):
    """One of each setting's choices. It is printed, so that a failure shows it."""
    settings = {name: chance.choice(options) for name, options in choices.items()}
    print(settings)
    return settings


def with_pyarrow(lake, chance):
    others = [pa.float16(), pa.large_string(), pa.large_binary(), pa.binary(3), pa.date64(), pa.timestamp("s")]
    rare = (CATEGORY, pa.null(), pa.uuid(), pa.string_view(), pa.decimal256(30, 4), pa.decimal32(5, 2))
    rare += (pa.time32("ms"), pa.time64("us"), pa.duration("ms"), pa.duration("ns"), pa.list_(pa.null()))
    families = [*COMMON, UNSIGNED, TIMESTAMPS, TIMESTAMPS, others]
    drawn = draw_table(chance, Repertoire(families, rare, ("list", "large_list", "struct", "map")))
    schema, reading = drawn.batches[0].schema, []
    has_nanoseconds = "timestamp[ns" in str(schema)
    common = settle(
        chance,
        store_schema=[True, True, False],
        use_deprecated_int96_timestamps=[False, False, not has_nanoseconds],  # it is read back in microseconds
    )
    folders = ds.partitioning(pa.schema([schema.field(KEY)]), flavor="hive") if drawn.keys else None
    for number, batch in enumerate(drawn.batches):
        settings = common | settle(
            chance,
            compression=["none", "snappy", "snappy", "gzip", "zstd", "zstd", "lz4", "brotli"],
            data_page_version=["1.0", "1.0", "2.0"],
            use_dictionary=[True, False],
            dictionary_pagesize_limit=[None, 16],
            data_page_size=[None, 64],
            write_batch_size=[None, 5],
            write_statistics=[True, True, False],
            write_page_index=[False, True],
            use_byte_stream_split=[False, False, [field.name for field in schema if field.type in tables.FLOATS]],
            use_compliant_nested_type=[True, False],
            store_decimal_as_integer=[False, True],
            row_group_size=[None, 7],
        )
        paths = []
        for folder, rows in _split(batch, folders):
            (path := lake.source / folder / f"{number}.parquet").parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(rows, path, **settings)
            paths.append(str(path))
        parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us", arrow_extensions_enabled=True)
        reading.append(
            ds.dataset(paths, format=parquet, partitioning=folders, partition_base_dir=str(lake.source)).to_table()
        )
    return Written(reading)


def _split(batch, folders):
    """As pyarrow's dataset writer does, which lacks some of the settings."""
    if folders is None:
        yield "", batch
        return
    keys = batch[KEY].to_pylist()
    for key in dict.fromkeys(keys):
        condition = ds.field(KEY).is_null() if key is None else ds.field(KEY) == pa.scalar(key, batch[KEY].type)
        rows = pa.concat_tables(batch.slice(row, 1) for row, other in enumerate(keys) if other == key)
        yield folders.format(condition)[0], rows.drop_columns(KEY).combine_chunks()


def with_duckdb(lake, chance):
    clocks = [INSTANT, *(pa.timestamp(unit) for unit in ("s", "ms", "us", "ns"))]
    rare = (pa.uuid(), pa.time64("us"), pa.duration("us"), CATEGORY)
    drawn = draw_table(chance, Repertoire([*COMMON, UNSIGNED, clocks, clocks], rare))
    lake.source.mkdir()
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        common = settle(chance, field_ids=["{}", "{}", "'auto'"])
        for number, batch in enumerate(drawn.batches):
            settings = common | settle(
                chance,
                compression=["uncompressed", "snappy", "snappy", "gzip", "zstd", "lz4_raw", "brotli"],
                parquet_version=["V1", "V1", "V2"],
                dictionary_size_limit=[0, 2, 1000],
            )
            options = [f"{name} {value}" for name, value in settings.items() if value != "{}"]
            if drawn.keys:
                options += [f"partition_by ({KEY})", f"filename_pattern 'f{number}_{{i}}'", "overwrite_or_ignore"]
            place = lake.source if drawn.keys else lake.source / f"{number}.parquet"
            connection.register("batch", batch)
            connection.execute(f"COPY batch TO '{place}' (format parquet, {', '.join(options)})")
        types = f", hive_types = {{{KEY}: {connection.sql(f'SELECT {KEY} FROM batch').types[0]}}}" if drawn.keys else ""
        back = connection.execute(f"FROM read_parquet('{lake.source}/**/*.parquet'{types})").to_arrow_table()
    return Written([back], has_doubtful_key=any(path.name.lower() == f"{KEY}=null" for path in lake.source.iterdir()))


def with_polars(lake, chance):
    rare = (CATEGORY, pa.null(), pa.time64("ns"), pa.duration("us"), pa.list_(pa.int32(), 2))
    drawn = draw_table(chance, Repertoire([*COMMON, UNSIGNED, TIMESTAMPS, TIMESTAMPS], rare, ("list", "struct")))
    frames = [pl.from_arrow(pa.concat_tables(drawn.batches))] if drawn.keys else list(map(pl.from_arrow, drawn.batches))
    lake.source.mkdir()
    for number, frame in enumerate(frames):
        settings = settle(
            chance,
            compression=["uncompressed", "snappy", "gzip", "zstd", "zstd", "lz4", "brotli"],
            statistics=[True, True, False, "full"],
            row_group_size=[None, 7],
            data_page_size=[None, 64],
        )
        place = lake.source if drawn.keys else lake.source / f"{number}.parquet"
        frame.write_parquet(place, partition_by=drawn.keys or None, **settings)
    keys = {"hive_partitioning": True, "hive_schema": {KEY: frames[0].schema[KEY]}} if drawn.keys else {}
    return Written([pl.read_parquet(lake.source, **keys).to_arrow()])


def with_fastparquet(lake, chance):
    families = [[pa.bool_()], tables.INTEGERS, UNSIGNED, tables.FLOATS, [pa.string()], TIMESTAMPS, TIMESTAMPS]
    # It escapes nothing in a folder's name, and drops the rows that have no key.
    keys = {pa.int64(): [1, -7, 2**53 + 1], pa.string(): ["a", "A b", "é", "a+b", "50%", "a%20b", "null"]}
    repertoire = Repertoire(families, (CATEGORY, pa.duration("us")), (), keys=keys, null_keys=False)
    drawn = draw_table(chance, repertoire)
    frame = pa.concat_tables(drawn.batches).to_pandas(types_mapper=_nullable_dtype)
    settings = settle(
        chance,
        compression=[None, "SNAPPY", "SNAPPY", "GZIP", "ZSTD", "LZ4", "LZ4_RAW", "BROTLI"],
        row_group_offsets=[10**6, 100],
        stats=[True, False, "auto"],
        times=["int64", "int64", "int96" if "timestamp[ns" in str(drawn.batches[0].schema) else "int64"],
    )
    texts = {field.name: "utf8" for field in drawn.batches[0].schema if field.type == pa.string()}
    frame = frame.astype(dict.fromkeys(texts, object))
    options = {"file_scheme": "hive", "partition_on": drawn.keys, "write_index": False, "object_encoding": "utf8"}
    fastparquet.write(str(lake.source), frame, **options, **settings)
    back = fastparquet.ParquetFile(str(lake.source)).to_pandas()
    return Written([pa.Table.from_pandas(back, preserve_index=False)])  # pandas' NaN is a null, to fastparquet too


def _nullable_dtype(kind):
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).capitalize().replace("Ui", "UI"))
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def with_spark(lake, chance):
    drawn = draw_table(chance, Repertoire([*COMMON, [INSTANT], [INSTANT, LOCAL]]))
    session = lake.spark.newSession()
    interval = chance.choice([None] * 18 + list(INTERVALS))
    for number, batch in enumerate(drawn.batches):
        settings = {
            "session.timeZone": ["UTC", "UTC", "America/Los_Angeles"],
            "parquet.outputTimestampType": ["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"],
            "parquet.writeLegacyFormat": ["false", "true"],
            "parquet.datetimeRebaseModeInWrite": ["CORRECTED", "LEGACY"],
            "parquet.int96RebaseModeInWrite": ["CORRECTED", "LEGACY"],
        }
        for name, value in settle(chance, **settings).items():
            session.conf.set(f"spark.sql.{name}", value)
        options = {
            "compression": ["none", "snappy", "snappy", "gzip", "zstd", "lz4"],
            "parquet.writer.version": ["v1", "v1", "v2"],
            "parquet.enable.dictionary": ["true", "false"],
            "parquet.page.row.count.limit": ["20000", "5"],
            "parquet.block.size": ["134217728", "256"],
        }
        frame = _frame_of(session, lake.folder / f"staged-{number}", batch)
        frame = frame.selectExpr("*", f"{interval} as span") if interval else frame
        frame.write.mode("append").options(**settle(chance, **options)).partitionBy(drawn.keys).parquet(
            str(lake.source)
        )
    session.conf.set("spark.sql.session.timeZone", "UTC")
    session.conf.set("spark.sql.parquet.enableVectorizedReader", "false")  # which garbles uncompressed v2 pages
    back = session.read.schema(frame.schema).parquet(str(lake.source))
    reading = to_arrow(back.drop("span"))
    spans = pa.array([INTERVALS.get(interval)] * len(reading), pa.month_day_nano_interval())
    return Written([reading.append_column("span", spans) if interval else reading])


def with_hive(lake, chance, session, metastore, database):
    """Spark only hands the rows to Hive's SerDes and output formats, and takes them from its input formats."""
    stored = settle(chance, stored=["parquet", "orc", "avro", "text"])["stored"]
    families = [*COMMON, [INSTANT], [INSTANT]]
    if stored == "avro":  # which has no small integers
        families = [[pa.int32(), pa.int64()] if family is tables.INTEGERS else family for family in families]
    repertoire = Repertoire(
        families,
        map_keys=(pa.string(),) if stored == "avro" else (pa.string(), pa.int32()),
        names=[name.lower() for name in tables.NAMES if name[0] != "_"],
        texts=tables.TEXTS if stored == "text" else tables.TEXTS + tables.CONTROLS,
    )
    drawn = draw_table(chance, repertoire)
    frames = [_frame_of(session, lake.folder / f"staged-{n}", batch) for n, batch in enumerate(drawn.batches)]
    columns = dict(frames[0].dtypes)
    keys = {key: columns.pop(key) for key in drawn.keys}
    properties = {
        "parquet": {"parquet.compression": ["UNCOMPRESSED", "SNAPPY", "GZIP"]},
        "orc": {"orc.compress": ["NONE", "ZLIB", "SNAPPY"], "orc.create.index": ["true", "true", "false"]},
    }
    parameters = settle(chance, **properties.get(stored, {}))
    lake.source.mkdir()
    MetastoreTables(metastore).create(
        database, "t", lake.source, columns, keys=keys, stored=stored, parameters=parameters
    )
    for frame in frames:
        frame.write.insertInto(f"{database}.t")
    # Hive reads its default partition as null. Spark's scan of a SerDe table casts the name itself.
    session.conf.set("spark.sql.ansi.enabled", "false")
    values = [f"if(string({key}) = '{NULL}', null, {key}) as {key}" for key in keys]
    back = session.table(f"{database}.t").selectExpr(*(f"`{name}`" for name in columns), *values)
    return Written([to_arrow(back)], f"lake.{database}.t", names_its_calendar=False)


def _frame_of(session, path, batch):
    pq.write_table(batch, path, data_page_version="1.0", store_schema=False)
    reader = session.read.options(datetimeRebaseMode="CORRECTED", int96RebaseMode="CORRECTED")
    return reader.parquet(str(path))
