"""A seeded walk through a table's whole life. The model is a list of rows, and knows nothing of files or ledgers."""

import itertools
import os
import random

import pytest

from support.live import QUICK, live_in
from support.others import WalkAmongOthers

pytestmark = pytest.mark.extra
SEEDS = int(os.environ.get("ICELIFT_SEEDS", "12"))
PARTITIONS = (1, 2, 3)
LAYOUTS = [
    ["snapshot"],
    ["ctas", "--partition-by", "bucket(3, id)"],
    ["add-files", "--partition-by", "p, truncate(4, id)"],
    ["ctas", "--partition-by", "none"],
]
# PyIceberg, which is the other engine there, writes no transforms without a package more.
PLAIN_LAYOUTS = [["snapshot"], ["ctas"], ["add-files"], ["ctas", "--partition-by", "none"]]


class Walk:
    def __init__(self, live, seed):
        self.live, self.random, self.ids = live, random.Random(seed), itertools.count()
        self.files = {}  # the source's rows, by path
        self.table = []

    @property
    def source(self):
        return sorted(row for rows in self.files.values() for row in rows)

    def new_rows(self, p):
        return [(next(self.ids), p) for _ in range(self.random.randint(1, 3))]

    # Changes to the source

    def append(self, p=None):
        p = p or self.random.choice(PARTITIONS)
        rows, codec = self.new_rows(p), self.random.choice(["snappy", "snappy", "brotli"])
        name = f"{self.random.randrange(3):06}_0"  # as in Hive, names come again
        self.files[self.live.put(p, [key for key, _ in rows], name, compression=codec)] = rows

    def remove_file(self):
        if len(self.files) > 1:
            path = self.random.choice(sorted(self.files))
            path.unlink()
            del self.files[path]

    def overwrite_partition(self):
        p = self.random.choice(PARTITIONS)
        for path in [path for path in self.files if path.parent.name == f"p={p}"]:
            path.unlink()
            del self.files[path]
        self.append(p)

    def change_source(self):
        for _ in range(self.random.randint(1, 3)):
            self.random.choice([self.append, self.append, self.remove_file, self.overwrite_partition])()

    # Changes to the table after the cutover

    def write(self, statement, rows):
        mode = self.random.choice(["merge-on-read", "copy-on-write"])
        self.live.sql(self.live.name, statement, **{"write.delete.mode": mode, "write.update.mode": mode})
        self.table = sorted(rows)

    def insert(self):
        rows = self.new_rows(self.random.randint(1, 4))
        self.write(f"insert into {{t}} values {', '.join(map(str, rows))}", self.table + rows)

    def delete(self):
        key, _ = self.random.choice(self.table)
        self.write(f"delete from {{t}} where id = {key}", [row for row in self.table if row[0] != key])

    def update(self):
        (key, _), p = self.random.choice(self.table), self.random.randint(1, 4)
        rows = [(key, p) if row[0] == key else row for row in self.table]
        self.write(f"update {{t}} set p = {p} where id = {key}", rows)

    def compact(self):
        self.live.compact(self.live.name)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 12))])
def test_a_walk(request, lake, seed):
    live = live_in("glue", request, lake)
    walk = Walk(live, seed)
    for p in (*PARTITIONS, *PARTITIONS):
        walk.append(p)
    live.start(*LAYOUTS[seed % len(LAYOUTS)], *QUICK)

    for _ in range(5):
        if walk.random.random() < 0.4:
            live.compact()
        walk.change_source()
        live.run("sync", *QUICK)
        assert live.rows() == walk.source

    walk.change_source()
    live.run("cutover")
    walk.table = walk.source
    assert live.visible() == ("iceberg", walk.table)
    for _ in range(4):
        walk.random.choice([walk.insert, walk.delete, walk.update, walk.compact])()
        assert live.visible() == ("iceberg", walk.table)
    live.run("status")

    live.run("rollback", "--yes")
    assert live.visible() == ("hive", walk.table)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, SEEDS))])
def test_a_walk_among_others(request, lake, seed):
    walk = WalkAmongOthers(live_in("glue" if seed % 5 == 4 else "raw", request, lake), seed)
    walk.begin(PLAIN_LAYOUTS[seed % len(PLAIN_LAYOUTS)])
    for _ in range(6):
        walk.let_others_act()
        walk.run_a_command()
    walk.end()
