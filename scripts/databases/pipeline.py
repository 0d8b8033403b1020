"""The pipeline under trial: a copy of the whole database, and two queries beside it."""

import itertools
import json
import subprocess
import time
from pathlib import Path

from database import Database, Fault

REVENUE = """select c.country, count(*) as n, sum(o.total) as total, max(o.total) as high
    from {0}orders o join {0}customers c on o.customer_id = c.id where o.status <> 'cancelled' group by c.country"""
AUDIT = """select sum(cents) as cents, count(*) as n, max(beat) as beat from (
    select cents, 0 as beat from shop.checking union all select cents, 0 from shop.savings
    union all select 0, beat from shop.beats)"""


class Pipeline:
    def __init__(self, binary: Path, folder: Path, database: Database) -> None:
        self.binary, self.path, self.log = str(binary), folder / "pipeline.yaml", folder / "pipeline.log"
        self.process: subprocess.Popen[bytes] | None = None
        # Every other run reads even a small backlog with queries.
        small_pieces = ["--option", "sources.shop.catch_up_size=4MiB"] if database.connector == "postgres" else []
        self.variants = itertools.cycle([[], small_pieces])
        sink = {"type": database.connector, "url": database.url("copy"), "create": True}
        self.path.write_text(
            json.dumps(
                {
                    "checkpoint": {"interval": "50ms"},
                    "sources": {
                        "shop": {
                            "type": database.connector,
                            "url": database.url("shop"),
                            "mode": "cdc",
                            "tables": [database.pattern],
                        }
                    },
                    "processors": {
                        "revenue": {"type": "sql", "query": REVENUE.format("shop.")},
                        "audit": {"type": "sql", "query": AUDIT},
                    },
                    "sinks": {
                        "copy": {**sink, "input": "shop", "table": "{table}"},
                        **{f"{it}_table": {**sink, "input": it, "table": it} for it in ("revenue", "audit")},
                    },
                },
                indent=2,
            )
        )
        self.log.touch()

    def note(self, what: str) -> None:
        with self.log.open("a") as log:
            log.write(f"== {time.strftime('%T', time.gmtime())} {what}\n")

    def start(self, *flags: str) -> None:
        flags += tuple(next(self.variants))
        self.note(f"run {' '.join(flags)}")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [self.binary, "run", str(self.path), *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def check(self) -> None:
        if self.process and self.process.poll() is not None:
            raise Fault(f"the pipeline ended by itself, with status {self.process.returncode}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def stop(self, timeout: float) -> None:
        assert self.process
        self.process.terminate()
        try:
            if status := self.process.wait(timeout):
                raise Fault(f"the pipeline ended with status {status} when it was asked to stop")
        except subprocess.TimeoutExpired:
            raise Fault("the pipeline did not stop when it was asked to") from None

    def dead_letters(self) -> list[str]:
        listed = subprocess.run(
            [self.binary, "dead-letters", "list", str(self.path)], capture_output=True, text=True, check=False
        )
        if listed.returncode:
            raise Fault(f"`dead-letters list` failed: {listed.stderr}")
        return listed.stdout.splitlines()
