"""The Arrow schema that pyarrow stores in a footer, which makes PyIceberg see other types than Spark does."""

from __future__ import annotations

import base64
from functools import lru_cache

import pyarrow as pa
import pyarrow.ipc

from icelift.core.findings import Code
from icelift.formats.footer import Hazard

HINT_KEY = b"ARROW:schema"
_UTC_NAMES = (None, "UTC", "+00:00", "Etc/UTC", "Z")
_types = pa.types
# The view types are absent on purpose: PyIceberg reads them, but fails on any filter.
_PORTABLE_SCALARS = (
    _types.is_boolean,
    _types.is_integer,
    _types.is_floating,
    _types.is_decimal128,
    _types.is_string,
    _types.is_large_string,
    _types.is_binary,
    _types.is_large_binary,
    _types.is_fixed_size_binary,
    _types.is_date,
    _types.is_time,
    _types.is_null,
)


@lru_cache(maxsize=256)
def hint_hazards(hint: bytes) -> tuple[Hazard, ...]:
    try:
        schema = pyarrow.ipc.read_schema(pa.py_buffer(base64.b64decode(hint)))
    except (ValueError, OSError, pa.ArrowException):
        return (Hazard(Code.ANNOTATION, None, "an Arrow schema that cannot be read"),)
    odd = ((field.name, _odd_type(field.type)) for field in schema)
    return tuple(Hazard(Code.ANNOTATION, name, f"the Arrow type {found}") for name, found in odd if found)


def _odd_type(arrow: pa.DataType) -> str | None:
    if _types.is_map(arrow):
        return _odd_type(arrow.key_type) or _odd_type(arrow.item_type)
    if _types.is_struct(arrow) or _types.is_list(arrow) or _types.is_large_list(arrow):
        return next(filter(None, (_odd_type(arrow.field(i).type) for i in range(arrow.num_fields))), None)
    if _types.is_dictionary(arrow):
        return _odd_type(arrow.value_type)
    if _types.is_timestamp(arrow):
        return None if arrow.tz in _UTC_NAMES else str(arrow)
    portable = any(test(arrow) for test in _PORTABLE_SCALARS) or isinstance(arrow, pa.UuidType)
    return None if portable else str(arrow)
