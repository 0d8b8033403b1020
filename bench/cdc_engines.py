"""How bench/cdc runs tailrace and Debezium, and checks what they wrote."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from cdc_database import Database
from servers import SCRIPT, home

# For each kind of event, by the first letter of its name: the count, and sums over the rows.
Digest = list[tuple[Any, ...]]

# Its events stay in their envelope. Flattening makes them shorter, but takes longer than writing them whole.
DEBEZIUM = {
    "topic.prefix": "shop",
    "snapshot.max.threads": str(os.cpu_count()),
    "snapshot.fetch.size": "20000",
    "max.batch.size": "8192",
    "max.queue.size": "65536",
    "poll.interval.ms": "5",
    "converter.schemas.enable": "false",
    "decimal.handling.mode": "string",
    "tombstones.on.delete": "false",
    "extended.headers.enabled": "false",
    "statistics.metrics.enabled": "false",
}
JVM = ["-Xms3g", "-Xmx3g", "-XX:+UseParallelGC"]
CHECKED = "id bigint, customer_id int, status text, total decimal(12,2), score double, email text, note text"


@dataclass
class Run:
    seconds: float
    peak_mib: int


def measured(command: list[str], folder: Path) -> tuple[Run, str]:
    """Also gives what it printed."""
    os.sync()
    start = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", "-o", "peak", *command], cwd=folder, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-3000:]}")
    return Run(seconds, int((folder / "peak").read_text()) // 1024), done.stdout


def digest(events: str) -> Digest:
    """Only the key of a delete counts, since a database need not log the rest."""
    row = "hash(id, customer_id, status, total, score, email, note)"
    query = f"select op, count(*), sum(id), sum({row}) filter (op <> 'd') from ({events}) group by op order by op"
    return duckdb.connect().execute(query).fetchall()


class Tailrace:
    """One pipeline, of which each run reads to the end of the log. Every setting but `until` is the default."""

    def __init__(self, binary: Path, folder: Path, database: Database) -> None:
        self.binary, self.folder, self.database = binary, folder, database
        folder.mkdir(parents=True)

    def run(self, source: dict[str, Any], sink: dict[str, Any]) -> Run:
        shop = {"type": self.database.connector, "url": self.database.url("shop"), "tables": [self.database.pattern]}
        (self.folder / "pipeline.yaml").write_text(
            json.dumps(
                {
                    "sources": {"shop": {**shop, "mode": "cdc", "until": "end", **source}},
                    "sinks": {"out": {"input": "shop", **sink}},
                }
            )
        )
        return measured([str(self.binary), "run", "pipeline.yaml"], self.folder)[0]

    def to_files(self) -> tuple[Run, Digest]:
        run = self.run(
            {"metadata": {"op": "op", "at": "committed_at"}}, {"type": "file", "path": "out/{table}/", "format": "json"}
        )
        columns = dict(column.split(" ") for column in f"op text, {CHECKED}".split(", "))
        events = f"read_json('{self.folder}/out/*/[!._]*', format = 'newline_delimited', columns = {columns})"
        found = digest(f"select * replace (op[1] as op) from {events}")
        shutil.rmtree(self.folder / "out")
        return run, found

    def to_database(self, tables: list[str]) -> Run:
        run = self.run(
            {}, {"type": self.database.connector, "url": self.database.url("copy"), "table": "{table}", "create": True}
        )
        for table in tables:
            theirs, ours = (self.database.checksum(table, name) for name in ("shop", "copy"))
            if ours != theirs:
                sys.exit(f"the count and checksum of {table} are {theirs}, and {ours} in the copy")
        return run


class Debezium:
    def __init__(self, folder: Path, database: Database) -> None:
        self.folder, self.jars, server = folder, home("debezium") / "lib/*", database.server
        folder.mkdir(parents=True)
        address = {
            "hostname": server.hostname,
            "port": server.port,
            "user": server.username,
            "password": server.password,
        }
        settings = {**DEBEZIUM, **database.debezium, **{f"database.{name}": value for name, value in address.items()}}
        (folder / "properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def to_files(self, events: int) -> tuple[Run, Digest]:
        runner, output = SCRIPT.parent / "servers.d/Debezium.java", self.folder / "events.jsonl"
        command = [
            "java",
            *JVM,
            "-cp",
            str(self.jars),
            f"-Dcount={events}",
            "-Didle=60",
            str(runner),
            "properties",
            str(output),
        ]
        run, printed = measured(command, self.folder)
        value = f"struct(op text, before struct({CHECKED}), after struct({CHECKED}))"
        row = "replace(value.op, 'c', 'i') as op, unnest(coalesce(value.after, value.before))"
        found = digest(f"select {row} from read_json('{output}', columns = {{value: '{value}'}})")
        output.unlink()
        return Run(json.loads(printed.splitlines()[-1])["seconds"], run.peak_mib), found
