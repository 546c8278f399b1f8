"""What is particular to HDFS, where pyarrow reports a file that it cannot look at as missing."""

import pytest

from icelift.storage import Stores
from support.servers.process import HOST, free_ports

pytestmark = pytest.mark.extra


def looks(storage):
    return [storage.stat, storage.is_folder, storage.read, lambda path: list(storage.walk(path))]


def test_a_name_node_that_is_down_is_not_an_empty_folder(hdfs):
    [port] = free_ports(1)
    path = f"hdfs://{HOST}:{port}/table"
    for look in looks(Stores().at(path)):
        with pytest.raises(ConnectionError) as caught:
            look(path)
        assert caught.value.filename == path


def test_a_folder_that_is_closed_to_us_is_not_an_empty_folder(hdfs):
    guest = Stores.of({"hdfs.user": "guest"}).at(hdfs)
    for look in looks(guest):
        with pytest.raises(PermissionError):
            look(f"{hdfs}/private/table")
    with pytest.raises(PermissionError):
        list(guest.walk(hdfs))


def test_a_user_writes_as_the_properties_say(hdfs, fresh_name):
    path = f"{hdfs}/{fresh_name}/file"
    Stores().at(path).write(path, b"content")
    guest = Stores.of({"hdfs.user": "guest"}).at(path)
    with pytest.raises(PermissionError):
        guest.write(path, b"changed")
    assert guest.read(path) == b"content"
