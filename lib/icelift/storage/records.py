"""The one way in which icelift's own records are stored: as JSON, checked by pydantic, under a version.

A file that is missing reads as None. One that is damaged, or of a later version, is refused by name. A caller that is
safer going on without a damaged record passes `past_damage`, and says why.
"""

from __future__ import annotations

import dataclasses
import gzip
import json
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from types import GenericAlias
from typing import Any, Generic, TypeVar, cast, dataclass_transform

import pydantic.dataclasses
from pydantic import ConfigDict, TypeAdapter, ValidationError

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.storage.stores import Stores

R = TypeVar("R")
Document = dict[str, Any]

# A field's metadata. Earlier releases refuse a key that they do not know, so this one is written only once it is set.
ADDED_LATER = {"added_later": True}
_KNOWN_KEYS_ONLY = ConfigDict(extra="forbid", hide_input_in_errors=True)  # a saved entry may hold passwords
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, gzip.BadGzipFile, zlib.error)


class DamagedRecordError(RefusedError):
    """A stored record is there, and is not of its format."""


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(model: type[R]) -> type[R]:
    """Makes a frozen pydantic dataclass. It is checked as it is made, so nothing is written that would not be read."""
    return cast(type[R], pydantic.dataclasses.dataclass(model, frozen=True, config=_KNOWN_KEYS_ONLY))


@dataclasses.dataclass(frozen=True)
class RecordFormat(Generic[R]):
    """How one kind of record is stored, and what to do about a damaged one."""

    model: type[R]
    title: str  # begins a sentence about its file
    remedy: str
    version: int = 1
    numbered: bool = False  # whether version 1 has the key `version`, as every later one does
    upgrades: Mapping[int, Callable[[Document], Document]] = dataclasses.field(default_factory=dict)  # to the next
    required: tuple[str, ...] = ()  # keys that must be stored, though the model has a default
    checked: Callable[[R], R] | None = None  # raises for damage that the types do not show
    gzipped: bool = False
    indent: int | None = None

    def read(self, stores: Stores, path: str, *, past_damage: bool = False) -> R | None:
        """With `past_damage`, a damaged record counts as missing. One of a later version is still refused."""
        try:
            return self.decode(stores.at(path).read(path), path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except DamagedRecordError:
            if past_damage:
                return None
            raise

    def write(self, stores: Stores, path: str, value: R) -> None:
        stores.at(path).write(path, self.encode(value))

    def create(self, stores: Stores, path: str, value: R) -> bool:
        """False if there is a file already. Of processes that race, one gets True."""
        return stores.at(path).create(path, self.encode(value))

    def encode(self, value: R) -> bytes:
        number = {"version": self.version} if self.numbered or self.version > 1 else {}
        content = to_json(number | fields_of(value), indent=self.indent, sort_keys=self.gzipped).encode()
        return gzip.compress(content, compresslevel=6, mtime=0) if self.gzipped else content

    def decode(self, content: bytes, path: str) -> R:
        try:
            document = json.loads(gzip.decompress(content) if self.gzipped else content)
            return self.from_document(document, path, file=path)
        except DAMAGE as error:
            raise self.unreadable(path, cause_of(error)) from error

    def from_document(self, stored: Document, place: str, file: str | None = None) -> R:
        """Upgrades it to the present version. Damage is raised as one of `DAMAGE`, for the caller to name."""
        document = {**stored}
        version = document.pop("version") if self.numbered else document.pop("version", 1)
        if type(version) is not int or version < 1:
            raise ValueError("its version is no number from 1 up")
        if version > self.version:
            message = f"{place} was written by a newer icelift (format {version}). Upgrade icelift."
            raise RefusedError.because(fault(Code.STATE_UNREADABLE, message, file=file))
        for earlier in range(version, self.version):
            document = self.upgrades[earlier](document)
        if missing := [key for key in self.required if key not in document]:
            raise KeyError(missing[0])
        (value,) = self._adapter.validate_python((document,))
        return self.checked(value) if self.checked else value

    def unreadable(self, path: str, cause: str) -> DamagedRecordError:
        return unreadable(self.title, path, cause, self.remedy)

    @cached_property
    def _adapter(self) -> TypeAdapter[tuple[R]]:
        """In a tuple, as only then does a plain dataclass, such as a part of the report, take our settings."""
        one_tuple: Any = GenericAlias(tuple, (self.model,))
        return TypeAdapter(one_tuple, config=_KNOWN_KEYS_ONLY)


def unreadable(title: str, path: str, cause: str, remedy: str) -> DamagedRecordError:
    message = f"{title}, {path}, cannot be read ({cause}). {remedy}"
    return DamagedRecordError.because(fault(Code.STATE_UNREADABLE, message, file=path))


def cause_of(error: Exception) -> str:
    """Names a key, and never shows a value."""
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"][1:]))
    if first["type"] == "unexpected_keyword_argument":
        return f"it has the unknown key {key!r}: if a newer icelift wrote it, upgrade"
    return f"it lacks {key!r}" if first["type"] == "missing" else f"{key}: {first['msg']}"


def fields_of(value: Any) -> Document:
    stored = (f for f in dataclasses.fields(value) if f.metadata != ADDED_LATER or getattr(value, f.name) is not None)
    return {field.name: getattr(value, field.name) for field in stored}


def to_json(value: object, *, indent: int | None = None, sort_keys: bool = False) -> str:
    """By Python's encoder, since pydantic's turns down a file name that is not UTF-8, and writes NaN as null."""
    return json.dumps(value, default=_plain, indent=indent, sort_keys=sort_keys)


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, frozenset) else fields_of(value)
