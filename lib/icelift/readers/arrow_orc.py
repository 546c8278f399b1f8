"""Reading ORC with Arrow, for the files whose types or names Spark cannot parse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from icelift.core.columns import Column
from icelift.formats.footer import Layout
from icelift.storage import Storage


def read_stripes(
    storage: Storage, path: str, layout: Layout, wanted: Sequence[Column]
) -> Iterator[tuple[int, list[pa.Array]]]:
    from pyarrow.orc import ORCFile

    # By index, since a selection by name takes a dot for nesting. Without any column, no rows would be counted.
    indices = [index for index, column in enumerate(layout.columns) if column in wanted] or [0]
    with storage.open(path) as file:
        orc = ORCFile(file)
        for number in range(orc.nstripes):
            stripe = orc.read_stripe(number, indices)
            yield stripe.num_rows, [stripe[column.name] for column in wanted]
