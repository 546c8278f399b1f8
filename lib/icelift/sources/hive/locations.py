"""From locations as catalogs spell them to the ones that we list."""

from __future__ import annotations

import posixpath
from urllib.parse import unquote

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.locations import as_known, canonical, contains, resolve, scheme_of
from icelift.core.redaction import redact
from icelift.metastore.spark_table import provider_of, stated_location
from icelift.metastore.table import HiveTable
from icelift.sources.listing import exists
from icelift.storage import Stores


def tidy(location: str, owner: str) -> str:
    """Without the doubled and trailing slashes that Hadoop ignores. Catalogs do not escape locations."""
    location = canonical(location)
    if scheme_of(location) == "har":
        message = f"{owner} is packed in a Hadoop archive. Unpack it with ALTER TABLE ... UNARCHIVE PARTITION."
        raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message, file=location))
    if location.startswith("/"):
        return posixpath.normpath("/" + location.lstrip("/"))
    scheme, marker, rest = location.partition("://")
    if not (marker and rest):
        problem = f"the location {redact(location)!r}, which is no absolute path or URI" if location else "no location"
        message = f"{owner} has {problem}. Give it one with ALTER TABLE ... SET LOCATION."
        raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message))
    return f"{scheme}://{posixpath.normpath(rest)}"


class Places:
    """The table's root, and other locations of the same table."""

    def __init__(self, table: HiveTable, stores: Stores, source: str, known_root: str | None = None) -> None:
        self._stated = tidy(stated_location(table), source)
        if provider_of(table) and "%" in self._stated and not exists(stores, self._stated):
            plain = unquote(self._stated)  # some releases of Spark escape the `path` option
            self._stated = plain if exists(stores, plain) else self._stated
        self._real = resolve(self._stated)
        self.root = as_known(self._real, known_root)

    def locate(self, location: str, owner: str) -> str:
        """Links below the root are left as they are, since that is how a walk of the root names their files."""
        location = tidy(location, owner)
        if contains(self._stated, location):
            return self.root + location[len(self._stated) :]
        real = resolve(location)
        return self.root + real[len(self._real) :] if contains(self._real, real) else real

    def respelled(self, glob: str) -> str:
        """A pattern that starts with the table's location, for the paths that a walk gives."""
        glob = canonical(glob)
        return self.root + glob[len(self._stated) :] if contains(self._stated, glob) else glob
