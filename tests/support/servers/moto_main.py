"""moto's server, with the parts of Glue's behaviour that moto leaves out. Run as a script by moto.py."""

import base64
import threading

from moto.core.responses import ActionResult
from moto.glue.exceptions import GlueClientError
from moto.glue.models import glue_backends
from moto.glue.responses import GlueResponse
from moto.server import main

PAGE_SIZE = 3  # so that even small tables need paging

lock = threading.Lock()
stock_call_action = GlueResponse.call_action
stock_update_table = GlueResponse.update_table


def call_action(self):
    """One Glue call at a time, which makes each check atomic with its write."""
    with lock:
        return stock_call_action(self)


def glue_backend(self):
    return glue_backends[self._get_param("CatalogId") or self.current_account][self.region]


def update_table(self):
    table = self.glue_backend.get_table(self._get_param("DatabaseName"), self._get_param("TableInput")["Name"])
    if self._get_param("VersionId") not in (None, table.as_dict()["VersionId"]):
        raise GlueClientError("ConcurrentModificationException", "Update table failed due to concurrent modifications.")
    return stock_update_table(self)


def get_partitions(self):
    get = self._get_param
    found = self.glue_backend.get_partitions(get("DatabaseName"), get("TableName"), get("Expression"), get("Segment"))
    start = int(base64.b64decode(get("NextToken"))) if get("NextToken") else 0
    end = start + min(get("MaxResults") or PAGE_SIZE, PAGE_SIZE)
    bare = self._get_bool_param("ExcludeColumnSchema", False)
    page = {"Partitions": [partition.as_dict(exclude_column_schema=bare) for partition in found[start:end]]}
    if end < len(found):
        page["NextToken"] = base64.b64encode(str(end).encode()).decode()
    return ActionResult(page)


if __name__ == "__main__":
    GlueResponse.call_action = call_action
    GlueResponse.glue_backend = property(glue_backend)
    GlueResponse.update_table = update_table
    GlueResponse.get_partitions = get_partitions
    main()
