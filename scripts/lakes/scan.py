"""DuckDB's scan of a table after many commits of random updates, beside its scan of the same rows written once."""

import hashlib
import json
import random
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import median

from engines import DuckDb
from fault import Fault
from pipeline import Pipeline
from rows import Row
from table import Table

SCHEMA = {"id": "bigint", "customer_id": "bigint", "total": "decimal(12,2)", "note": "text", "placed_at": "timestamp"}
# It decodes every column and does little else, since other work would hide a slow scan. Statistics cannot answer it.
QUERY = "select sum(id), sum(customer_id), sum(total), sum(strlen(note)), sum(epoch_us(placed_at)) from {}"
MOST_RATIO = 1.5
RUNS = 21


def order(key: int, version: int) -> Row:
    note = hashlib.md5(f"{key} {version}".encode()).hexdigest()
    return {
        "id": key,
        "customer_id": key % 9973,
        "total": Decimal(int(note[:4], 16)).scaleb(-2),
        "note": note,
        "placed_at": datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=key),
    }


class Progress:
    """The sink's snapshots of data. It reads the metadata itself, since pyiceberg would slow the commits down."""

    def __init__(self, table: Table) -> None:
        self.metadata, self.version = table.path / "metadata", ""
        self.added: dict[int, int] = {}

    def rows(self) -> int:
        try:
            if (version := (self.metadata / "version-hint.text").read_text().strip()) != self.version:
                snapshots = json.loads((self.metadata / f"v{version}.metadata.json").read_bytes()).get("snapshots", [])
                for it in snapshots:
                    if it["summary"]["operation"] != "replace":
                        self.added[it["snapshot-id"]] = int(it["summary"].get("added-records", 0))
                self.version = version
        except FileNotFoundError:
            pass
        return sum(self.added.values())

    def has(self, rows: int) -> bool:
        return self.rows() >= rows


def write(binary: Path, table: Table, versions: list[int], **options: str) -> Pipeline:
    sink = {**table.options(), **options, "input": "rows"}
    pipeline = Pipeline(binary, table.folder / table.name, SCHEMA, {"lake": sink})
    pipeline.append(order(key, version) for key, version in enumerate(versions))
    pipeline.checkpoint_interval = "1s"
    pipeline.run()
    return pipeline


def update(pipeline: Pipeline, table: Table, batches: list[list[int]]) -> list[int]:
    """Gives the snapshot that ends each batch."""
    progress, snapshots = Progress(table), []
    pipeline.sinks["lake"]["commit_interval"] = pipeline.checkpoint_interval = "20ms"
    pipeline.follow()
    for version, keys in enumerate(batches, 1):
        wanted = progress.rows() + len(keys)
        pipeline.append(order(key, version) for key in keys)
        pipeline.await_(f"commit {version}", partial(progress.has, wanted), poll_seconds=0.01)
        snapshots.append([*progress.added][-1])
    pipeline.stop()
    return snapshots


def compare(duckdb: DuckDb, scan: str, baseline: str) -> tuple[float, float]:
    """The median seconds of each, after two runs that fill the caches."""
    runs = [[duckdb.execute(QUERY.format(it)) for it in (scan, baseline)] for _ in range(RUNS + 2)][2:]
    return median(it[0] for it in runs), median(it[1] for it in runs)


def run(binary: Path, folder: Path, seed: int, rows: int, commits: int, updates: int) -> None:
    chance, versions = random.Random(seed), [0] * rows
    batches = [chance.sample(range(rows), updates) for _ in range(commits)]
    updated, once = Table(folder, "updated"), Table(folder, "once")
    pipeline = write(binary, updated, versions)
    began = time.monotonic()
    snapshots = update(pipeline, updated, batches)
    print(f"{commits} commits of {updates} updates to {rows} rows took {time.monotonic() - began:.0f} s")
    for version, keys in enumerate(batches, 1):
        for key in keys:
            versions[key] = version
    write(binary, once, versions)
    used, unused = updated.check_files()
    size = sum(it.stat().st_size for it in updated.path.rglob("*") if it.is_file())
    print(
        f"{len(updated.snapshots())} snapshots use {used} files, {len(unused)} are unused, and all take {size >> 20} MiB"
    )
    print(f"the rows written once are in {once.file_counts()[0]} data files")

    with closing(DuckDb(folder)) as duckdb:
        # The last commit's own snapshot: what upkeep did after it, or when the run ended, does not count.
        last, baseline = duckdb.scan(updated, snapshots[-1]), duckdb.scan(once)
        for left, right in [(last, baseline), (baseline, last)]:
            if differing := duckdb.query(f"from (from {left} except all from {right}) limit 3"):
                raise Fault(f"{left} has rows that {right} lacks: {differing}")
        print("after commit  data files  delete files  scan ms  written once ms  ratio")
        for commit in sorted({-(-commits * tenths // 10) for tenths in range(1, 11)}):
            seconds, baseline_seconds = compare(duckdb, duckdb.scan(updated, snapshots[commit - 1]), baseline)
            ratio, (data, deletes) = seconds / baseline_seconds, updated.file_counts(snapshots[commit - 1])
            print(f"{commit:12}{data:12}{deletes:14}{seconds * 1000:9.1f}{baseline_seconds * 1000:17.1f}{ratio:7.2f}")
    if ratio > MOST_RATIO:
        raise Fault(f"the scan takes {ratio:.2f} times as long as that of the rows written once, over {MOST_RATIO}")
