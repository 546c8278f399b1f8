"""The FileIO that PyIceberg loads by name, and makes from properties alone."""

from __future__ import annotations

from pyiceberg.typedef import EMPTY_DICT, Properties

from icelift.storage.stored_files import StoresFileIO
from icelift.storage.stores import Stores


class PropertiesFileIO(StoresFileIO):
    """For PyIceberg's `py-io-impl` property."""

    def __init__(self, properties: Properties = EMPTY_DICT) -> None:
        super().__init__(properties, Stores.of(properties).for_table_files)
