"""Each reader reads tables with every type, deletes, every partition transform and a changed schema."""

import json
import random
import re
from datetime import date, datetime
from pathlib import Path

from columns import COLUMNS, LATER_COLUMNS, Column
from engines import DuckDb, PyIceberg, Reader, Spark
from fault import Fault
from filters import Filter, filters_on
from pipeline import Pipeline
from rows import Row, assert_same
from table import Table

PARTITIONS = {
    "plain": [],
    # A file for each row, so that its bounds are those of one value.
    "by_row": ["id"],
    "identity_numbers": ["flag", "small", "big", "price", "huge"],
    "identity_others": ["name", "due", "seen_at"],
    "years": ["year(due)", "year(seen_at)"],
    "months": ["month(due)", "month(seen_at)"],
    "days": ["day(due)", "day(seen_at)"],
    "hours": ["hour(seen_at)"],
    "bucket_numbers": ["bucket(7, small)", "bucket(16, big)", "bucket(5, price)", "bucket(5, huge)"],
    "bucket_others": ["bucket(16, name)", "bucket(5, blob)", "bucket(5, due)", "bucket(5, seen_at)"],
    "truncated": ["truncate(16, small)", "truncate(1024, big)", "truncate(3, name)", "truncate(3, blob)"],
    "truncated_decimals": ["truncate(3, price)"],
}
KEYS = 40


def is_misread(reader: Reader, table: str, where: Filter) -> bool:
    """The filters that pyiceberg 0.12 and DuckDB 1.5.5 also get wrong on a table that Spark wrote."""
    is_by_time = table in ("years", "months", "days", "hours") and isinstance(where.value, date)
    is_past_old_precision = where.column == "price" and abs(where.value or 0) >= 10**7
    if isinstance(reader, PyIceberg):
        return is_past_old_precision or (is_by_time and where.value.year == 1)
    if isinstance(reader, DuckDb):
        is_before_1970 = is_by_time and isinstance(where.value, datetime) and where.value.year < 1970
        return is_before_1970 or (is_past_old_precision and table == "truncated_decimals")
    return False


class Trial:
    def __init__(self, binary: Path, folder: Path, chance: random.Random, most_filters: int) -> None:
        self.chance, self.most_filters = chance, most_filters
        self.tables = {name: Table(folder, name) for name in PARTITIONS}
        sinks = {
            it: {**self.tables[it].options(), "input": "rows", "partition_by": PARTITIONS[it]} for it in PARTITIONS
        }
        self.pipeline = Pipeline(binary, folder / "every_type", {}, sinks)
        self.rows: dict[int, Row] = {}
        # Together they tell more of the cause than the first would.
        self.faults: list[str] = []

    def write(self, columns: dict[str, Column], keys: list[int], deleted: list[int]) -> None:
        """One run, in which each column has each of its values and a null if there are enough keys."""
        rows: list[Row] = [{"id": key} for key in keys]
        for name, column in columns.items():
            values = self.chance.sample([*column.values, None], len(column.values) + 1)
            for number, row in enumerate(self.chance.sample(rows, len(rows))):
                row[name] = values[number % len(values)]
        self.pipeline.schema = {"id": "bigint", **{name: column.type for name, column in columns.items()}}
        self.pipeline.append([*rows, *({"op": "delete", "id": key} for key in deleted)])
        self.pipeline.run()
        self.rows |= {row["id"]: row for row in rows}
        for key in deleted:
            self.rows.pop(key, None)

    def change(self, columns: dict[str, Column]) -> None:
        self.write(columns, self.chance.sample(range(KEYS + 10), 17), self.chance.sample(range(KEYS), 4))

    def expected(self, columns: dict[str, Column]) -> list[Row]:
        rows = [{**dict.fromkeys(columns), **row} for row in self.rows.values()]
        for row in rows:
            if row["body"] is not None:
                row["body"] = json.dumps(row["body"], ensure_ascii=False)
            if row["place"] is not None:
                row["place"] = {**dict.fromkeys(columns["place"].type), **row["place"]}
        return rows

    def check(self, readers: list[Reader], name: str, columns: dict[str, Column]) -> int:
        """Gives the number of reads."""
        table, wanted = self.tables[name], self.expected(columns)
        partitioned = [re.findall(r"\w+", it)[-1] for it in PARTITIONS[name] if it != "id"]
        filtered = partitioned or [it for it in columns if columns[it].is_filtered]
        filters = [it for column in filtered for it in filters_on(column, columns[column].values)]
        self.chance.shuffle(filters)
        filters = filters[: self.most_filters * (3 if name == "by_row" else 1)]
        reads = 0
        for reader in readers:
            # Spark takes much longer for a query than the others.
            some = filters[: len(filters) // 3] if isinstance(reader, Spark) else filters
            for it in [None, *(it for it in some if not is_misread(reader, name, it))]:
                reads += 1
                try:
                    assert_same("it gave", reader.read(table, it), filter(it.holds, wanted) if it else wanted)
                except Fault as fault:
                    self.faults.append(f"{reader.name} reading {name} where {it and it.sql(is_spark=False)}: {fault}")
        # The files from before a column was added have no statistics of it.
        self.check_pruning(name, [it for it in filtered if it in COLUMNS], columns)
        return reads

    def check_pruning(self, name: str, filtered: list[str], columns: dict[str, Column]) -> None:
        """Filters prove nothing about partitions and statistics unless a reader can leave files out by them."""
        loaded, (files, _) = self.tables[name].load(), self.tables[name].file_counts()
        for column in filtered if PARTITIONS[name] else []:
            equalities = [it for it in filters_on(column, columns[column].values) if it.operator == "="]
            if not any(len([*loaded.scan(row_filter=it.expression()).plan_files()]) < files / 1.5 for it in equalities):
                self.faults.append(f"no filter on {column} leaves out a third of the {files} files of {name}")


def run(binary: Path, folder: Path, chance: random.Random, readers: list[Reader], most_filters: int) -> None:
    trial = Trial(binary, folder, chance, most_filters)
    trial.write(COLUMNS, [*range(KEYS)], [])
    trial.change(COLUMNS)
    for name, table in trial.tables.items():
        for reader in readers:
            assert_same(f"{reader.name} reading {name} at first", reader.read(table), trial.expected(COLUMNS))
    has_had_deletes = any(table.file_counts()[1] for table in trial.tables.values())
    trial.change(LATER_COLUMNS)
    trial.write(LATER_COLUMNS, [KEYS + 10], chance.sample([*trial.rows], 2))
    if not has_had_deletes and not any(table.file_counts()[1] for table in trial.tables.values()):
        raise Fault("no table has a delete file, so the readers were not tried on one")
    for name, table in trial.tables.items():
        reads, (data, deletes) = trial.check(readers, name, COLUMNS | LATER_COLUMNS), table.file_counts()
        table.check_files()
        print(f"{name}: {reads} reads of {len(trial.rows)} rows in {data} data files and {deletes} delete files")
    if trial.faults:
        raise Fault("\n".join([f"{len(trial.faults)} results were wrong", *trial.faults]))
