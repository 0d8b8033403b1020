"""The sink goes on rightly when Spark maintains or changes its table, and says so when it cannot."""

import random
import re
from collections.abc import Callable
from pathlib import Path

from engines import Reader, Spark
from fault import Fault
from orders import SCHEMA, Orders
from pipeline import Pipeline
from rows import Row, assert_same
from table import Table, operation

KEYS = 2000
COLUMNS = "id bigint not null, n bigint, status string, total decimal(12,2), placed_at timestamp"
MERGE_ON_READ = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'"


class Trial:
    def __init__(self, binary: Path, table: Table, chance: random.Random, spark: Spark, readers: list[Reader]) -> None:
        self.table, self.chance, self.spark, self.readers = table, chance, spark, readers
        self.orders = Orders(chance, KEYS)
        self.sink = {**table.options(), "input": "rows", "partition_by": ["status"]}
        # Its lines tell which records are in a checkpoint.
        self.seen = table.folder / table.name / "seen.jsonl"
        seen = {"type": "file", "input": "log", "path": str(self.seen)}
        self.pipeline = Pipeline(binary, table.folder / table.name, SCHEMA, {"lake": self.sink, "seen": seen})

    def change(self, count: int = 200) -> None:
        self.pipeline.append(self.orders.changes(count))

    def write(self, count: int = 200) -> None:
        self.change(count)
        self.pipeline.run("--workers", str(self.chance.randint(1, 3)))

    def await_checkpoint(self) -> None:
        def is_done() -> bool:
            return self.seen.exists() and self.seen.read_bytes().count(b"\n") >= self.pipeline.appended

        self.pipeline.await_("a checkpoint", is_done)

    def check(self, when: str) -> None:
        for reader in self.readers:
            what = f"{reader.name} reading {self.table.name} {when}"
            assert_same(what, reader.read(self.table), self.orders.rows.values())
        self.table.check_files()
        print(f"{self.table.name}: right {when}")

    def rewrite_data_files(self) -> None:
        options = "options => map('rewrite-all', 'true')"
        sorting = "strategy => 'sort', sort_order => 'total desc'"
        if not self.spark.call("rewrite_data_files", self.table, f"{sorting}, {options}")["rewritten_data_files_count"]:
            raise Fault(f"Spark rewrote no file of {self.table.name}")

    def rewrite_position_delete_files(self) -> None:
        self.spark.call("rewrite_position_delete_files", self.table, "options => map('rewrite-all', 'true')")

    def rewrite_manifests(self) -> None:
        self.spark.call("rewrite_manifests", self.table)

    def expire_snapshots(self) -> None:
        self.spark.call("expire_snapshots", self.table, "older_than => timestamp '2999-01-01', retain_last => 1")

    def rewrite_and_expire(self) -> None:
        """No snapshot is then left that tells where the sink's rows went."""
        self.rewrite_data_files()
        self.rewrite_manifests()
        self.expire_snapshots()

    def insert(self, first: int | None = None, count: int = 50) -> None:
        """By default with new keys, which the input then changes too."""
        first = self.orders.keys if first is None else first
        rows = [self.orders.row(key) for key in range(first, first + count)]
        self.spark.execute(f"insert into {self.table.in_spark} values {', '.join(map(values, rows))}")
        self.orders.rows |= {row["id"]: row for row in rows}
        self.orders.keys = max(self.orders.keys, first + count)

    def delete(self, mode: str) -> None:
        rest, name = self.chance.randrange(9), self.table.in_spark
        self.spark.execute(f"alter table {name} set tblproperties ('write.delete.mode' = '{mode}')")
        self.spark.execute(f"delete from {name} where id % 9 = {rest}")
        self.orders.rows = {key: row for key, row in self.orders.rows.items() if key % 9 != rest}

    def upkeep(self) -> list[Callable[[], None]]:
        return [
            self.rewrite_data_files,
            self.rewrite_position_delete_files,
            self.rewrite_manifests,
            self.expire_snapshots,
            self.rewrite_and_expire,
        ]

    def between_runs(self) -> None:
        self.write(KEYS)
        self.write()
        steps = {it.__name__: it for it in [*self.upkeep(), self.insert]}
        steps |= {"a merge-on-read delete": lambda: self.delete("merge-on-read")}
        steps |= {"a copy-on-write delete": lambda: self.delete("copy-on-write")}
        for name, step in steps.items():
            step()
            self.write(600)
            self.check(f"after {name} between runs")

    def with_changes_waiting(self) -> None:
        """The changes name rows by their places in files that Spark then replaces."""
        self.write(KEYS)
        self.sink["commit_interval"] = "1h"
        steps = [(it, False) for it in [*self.upkeep(), self.insert]] + [(self.rewrite_and_expire, True)]
        for number, (step, is_killed) in enumerate(steps):
            # With little memory, some of the changes are in files already.
            self.sink["memory"] = ["128MiB", "1MiB"][number % 2]
            before = {it.snapshot_id for it in self.table.snapshots()}
            self.pipeline.follow()
            self.change([300, 10_000][number % 2])
            self.await_checkpoint()
            if any(it.snapshot_id not in before and operation(it) != "replace" for it in self.table.snapshots()):
                raise Fault("the sink committed before its commit_interval")
            # The sink's own upkeep runs at the start, and may get there first.
            if not any(goes_through(step) for _ in range(3)):
                raise Fault(f"Spark's {step.__name__} met a conflict three times, while the sink committed no rows")
            self.change()
            self.await_checkpoint()
            if is_killed:
                self.pipeline.kill()
                self.write()
            else:
                self.pipeline.stop()
            self.check(f"after {step.__name__} with changes waiting{', and a kill' if is_killed else ''}")

    def while_committing(self) -> None:
        self.write(KEYS)
        self.sink["commit_interval"] = "2s"
        self.change(20_000)
        self.pipeline.follow(max_rate=20)
        won = 0
        for step in self.upkeep() * 2:
            won += goes_through(step)
            self.pipeline.wait(self.chance.uniform(0, 2))
        self.pipeline.stop()
        self.write()
        self.check(f"after Spark's upkeep during its commits, of which {won} in {2 * len(self.upkeep())} went through")

    def taking_over(self) -> None:
        options = f"partitioned by (status) tblproperties ({MERGE_ON_READ})"
        self.spark.execute(f"create table {self.table.in_spark} ({COLUMNS}) using iceberg {options}")
        self.insert(0, 500)
        self.insert(500, 500)
        self.delete("merge-on-read")
        for _ in range(2):
            self.write(600)
            self.check("after taking over a table that Spark made")

    def rolled_back(self) -> None:
        self.write()
        earlier = self.table.current()
        self.write()
        self.spark.call("rollback_to_snapshot", self.table, f"snapshot_id => {earlier}")
        self.refuses("rolled back")

    def replaced(self) -> None:
        self.write()
        self.spark.execute(f"replace table {self.table.in_spark} ({COLUMNS}) using iceberg partitioned by (status)")
        self.insert()
        self.refuses("replaced")

    def refuses(self, words: str) -> None:
        """A second run must not take the first one's failure for leave to go on."""
        before = self.table.current()
        for _ in range(2):
            self.change()
            self.pipeline.run(status=1)
            if words not in self.pipeline.printed():
                raise self.pipeline.fault(f"the error does not say that the table was {words}")
            if self.table.current() != before:
                raise Fault(f"the sink wrote to a table that was {words}")
        print(f"{self.table.name}: the run exits 1, and says that the table was {words}")

    def tagged(self) -> None:
        self.sink |= {"snapshot_retention": "1s", "commit_interval": "100ms"}
        kept = {}
        for kind in ("tag", "branch"):
            self.write(KEYS)
            kept[self.table.current()] = [*self.orders.rows.values()]
            self.spark.execute(f"alter table {self.table.in_spark} create {kind} kept_{kind}")
        self.write(KEYS)
        loose = self.table.current()
        self.change(4 * KEYS)
        self.pipeline.follow(max_rate=KEYS)
        self.await_checkpoint()
        self.pipeline.await_("an expiry", lambda: loose not in {it.snapshot_id for it in self.table.snapshots()})
        self.pipeline.stop()
        for snapshot, rows in kept.items():
            for reader in self.readers:
                what = f"{reader.name} reading a tag or a branch of {self.table.name}"
                assert_same(what, reader.read(self.table, snapshot=snapshot), rows)
        self.check("with a tag and a branch, after the sink's expiry")


def goes_through(step: Callable[[], None]) -> bool:
    """Spark may lose a race and fail, as it may with any other writer."""
    try:
        step()
    except Fault as fault:
        if not re.search("Cannot commit|CommitFailed|ValidationException|Missing required files", str(fault)):
            raise
        return False
    return True


def values(row: Row) -> str:
    status = repr(row["status"]) if row["status"] else "null"
    return f"({row['id']}, {row['n']}, {status}, {row['total']}, timestamp '{row['placed_at']}')"


SCENARIOS = [
    Trial.between_runs,
    Trial.with_changes_waiting,
    Trial.while_committing,
    Trial.taking_over,
    Trial.rolled_back,
    Trial.replaced,
    Trial.tagged,
]
