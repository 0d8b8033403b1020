"""Kills of a pipeline that writes an append-only table and an updating one, through a REST catalog, to S3.

After each kill, each table must be what some first part of the input gives, and no shorter a part than before.
"""

import hashlib
import random
import re
import time
from collections import Counter
from pathlib import Path

from fault import Fault
from orders import SCHEMA, Orders
from pipeline import Pipeline
from rows import Row, assert_same, rows_of
from servers import server
from table import Table, operation

RECORDS_A_SECOND = 1000
# A kill may leave the files of a commit that was under way, until a later run removes them.
MOST_UNUSED_FILES = 20


def digest(row: Row | None) -> int:
    return int.from_bytes(hashlib.md5(" ".join(map(str, row.values())).encode()).digest()) if row else 0


class History:
    """The states of one table, each known by the sum of its rows' digests."""

    def __init__(self, table: Table) -> None:
        self.table, self.sum = table, 0
        self.digests: dict[int, int] = {}
        # For each state, the most records that give it.
        self.records = {0: 0}
        self.reached = 0

    def put(self, records: int, key: int, row: Row | None) -> None:
        old, self.digests[key] = self.digests.get(key, 0), digest(row)
        self.sum += self.digests[key] - old
        self.records[self.sum] = records

    def place(self, snapshot: int) -> int:
        rows = rows_of(self.table.load().scan(snapshot_id=snapshot).to_arrow())
        if (records := self.records.get(sum(map(digest, rows)))) is None:
            newest, repeated = max(it["n"] for it in rows), len(rows) - len({it["n"] for it in rows})
            facts = f"it has {len(rows)} rows, of which {repeated} are repeated, up to n = {newest}"
            raise Fault(f"snapshot {snapshot} of {self.table.name} is no state that the input had: {facts}")
        return records

    def check(self) -> bool:
        """Whether the table has moved on."""
        before = self.reached
        self.reached = self.place(self.table.current()) if self.table.snapshots() else 0
        if self.reached < before:
            raise Fault(f"{self.table.name} went back from record {before} to {self.reached}")
        return self.reached > before


class Trial:
    def __init__(self, binary: Path, folder: Path, seed: int, url: str, s3: dict[str, str]) -> None:
        self.chance, self.tally = random.Random(seed), Counter[str]()
        self.orders = Orders(random.Random(seed), keys=3000)
        self.records: list[Row] = []
        self.events, self.current = (History(Table(folder, name, url, s3)) for name in ("events", "orders"))
        options = {"commit_interval": "200ms", "snapshot_retention": "5s"}
        sinks = {
            "events": {**self.events.table.options(), **options, "input": "log"},
            "orders": {**self.current.table.options(), **options, "input": "rows", "partition_by": ["status"]},
        }
        self.pipeline = Pipeline(binary, folder / "pipeline", SCHEMA, sinks)
        self.pipeline.checkpoint_interval = "50ms"
        self.seen: set[int] = set()
        # About how long a run takes to its first snapshot.
        self.startup_seconds = 1.0

    def run(self, kills: int) -> None:
        moments = [self.in_upkeep, self.early, self.after_a_snapshot]
        for number in range(kills):
            self.feed()
            self.pipeline.follow("--workers", str(self.chance.randint(1, 3)), max_rate=RECORDS_A_SECOND)
            # The first kill may fall in the creation of the tables.
            (self.chance.choice(moments) if number >= 3 else moments[(number + 1) % 3])()
            self.pipeline.kill()
            self.count_kill()
            moved = [history.check() for history in (self.events, self.current)]
            self.tally["kills after a table had moved on"] += any(moved)
            if number % 10 == 9:
                self.check_snapshots()
        if kills >= 20 and not self.tally["kills during upkeep"]:
            raise Fault("no kill fell during upkeep")
        self.finish()

    def feed(self) -> None:
        """Keeps the input well ahead of the tables."""
        first = len(self.records)
        while len(self.records) < self.events.reached + 30 * RECORDS_A_SECOND:
            self.records.append(record := self.orders.change())
            key = record["id"]
            self.events.put(len(self.records), record["n"], record)
            self.current.put(len(self.records), key, self.orders.rows.get(key))
        self.pipeline.append(self.records[first:])

    def early(self) -> None:
        self.pipeline.wait(self.chance.uniform(0, self.startup_seconds))

    def after_a_snapshot(self) -> None:
        table, began = self.chance.choice([self.events, self.current]).table, time.monotonic()
        before = {it.snapshot_id for it in table.snapshots()}
        self.pipeline.await_("a snapshot", lambda: bool({it.snapshot_id for it in table.snapshots()} - before))
        self.startup_seconds = (self.startup_seconds + time.monotonic() - began) / 2
        self.pipeline.wait(self.chance.uniform(0, 2))

    def in_upkeep(self) -> None:
        """Just after a step has begun. A new run has expiry to do at once, so rewrites are waited for more often."""
        step, number = self.chance.choice(["rewriting", "rewriting", "expiring"]), self.chance.randint(1, 2)
        delay = self.chance.expovariate(1 / 0.05)
        self.pipeline.wait(8, lambda: self.pipeline.printed().count(f"upkeep: {step}") >= number)
        self.pipeline.wait(delay)

    def count_kill(self) -> None:
        last_steps = dict(re.findall(r"(\w+): upkeep: (\w+)", self.pipeline.printed())).values()
        self.tally["kills"] += 1
        self.tally["kills during upkeep"] += "rewriting" in last_steps or "expiring" in last_steps
        self.tally["kills during upkeep: in a rewrite"] += "rewriting" in last_steps
        self.tally["kills during upkeep: in an expiry"] += "expiring" in last_steps
        for history in (self.events, self.current):
            for snapshot in history.table.snapshots():
                if snapshot.snapshot_id not in self.seen:
                    self.seen.add(snapshot.snapshot_id)
                    self.tally[f"snapshots seen of {history.table.name}: {operation(snapshot)}"] += 1

    def check_snapshots(self) -> None:
        """Those of the past must stay whole, and stay as they were."""
        for history in (self.events, self.current):
            if snapshots := history.table.snapshots():
                history.table.check_files()
                history.place(snapshots[0].snapshot_id)
                history.place(self.chance.choice(snapshots).snapshot_id)

    def finish(self) -> None:
        self.pipeline.run()
        for history, wanted in [(self.events, self.records), (self.current, [*self.orders.rows.values()])]:
            table = history.table
            assert_same(f"{table.name} at the end", rows_of(table.load().scan().to_arrow()), wanted)
            used, unused = table.check_files()
            data, deletes = table.file_counts()
            print(
                f"{table.name}: {len(wanted)} rows in {data} data files and {deletes} delete files;",
                f"{len(table.snapshots())} snapshots use {used} files, and {len(unused)} files are unused",
            )
            if len(unused) > MOST_UNUSED_FILES:
                raise Fault("\n  ".join([f"{table.name} has {len(unused)} unused files", *unused[:30]]))
        self.check_snapshots()


def run(binary: Path, folder: Path, seed: int, kills: int) -> None:
    with server("s3", folder) as bucket, server("iceberg-rest", folder, **bucket) as catalog:
        s3 = {name: bucket[f"S3_{name.upper()}"] for name in ("endpoint", "access_key_id", "secret_access_key")}
        trial = Trial(binary, folder, seed, catalog["ICEBERG_REST_S3_URL"], {**s3, "region": "us-east-1"})
        try:
            trial.run(kills)
        finally:
            print(*(f"{count:7} {what}" for what, count in sorted(trial.tally.items())), sep="\n")
