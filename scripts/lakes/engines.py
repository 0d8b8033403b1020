"""The other engines that read and write the tables."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

import pyarrow.parquet as pq  # type: ignore[import-untyped]
from fault import Fault
from filters import Filter
from rows import Row, rows_of
from servers import installed
from table import Table

HERE = Path(__file__).parent


class Reader(ABC):
    name: str

    @abstractmethod
    def read(self, table: Table, where: Filter | None = None, snapshot: int | None = None) -> list[Row]: ...


class PyIceberg(Reader):
    name = "pyiceberg"

    def read(self, table: Table, where: Filter | None = None, snapshot: int | None = None) -> list[Row]:
        scan = table.load().scan(snapshot_id=snapshot)
        try:
            return rows_of((scan.filter(where.expression()) if where else scan).to_arrow())
        except Exception as error:
            raise Fault(f"pyiceberg failed: {error!r}") from error


class SqlEngine(Reader):
    def __init__(self, folder: Path, home: Path, *arguments: str) -> None:
        self.results, self.count = folder / f"{self.name}-results", 0
        self.results.mkdir()
        python = str(home / "env/bin/python")
        with (folder / f"{self.name}.log").open("w") as log:
            self.process = subprocess.Popen(
                [python, HERE / "engine_process.py", self.name.lower(), *arguments],
                env={**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": python},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def execute(self, statement: str, result: Path | None = None) -> float:
        """Gives the seconds that it took."""
        assert self.process.stdin and self.process.stdout
        request = {"statement": statement, "result": result and str(result)}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in answer:
            raise Fault(f"{self.name} failed at `{statement}`: {answer['error'][:2000]}")
        return float(answer["seconds"])

    def query(self, statement: str) -> list[Row]:
        self.count += 1
        result = self.results / f"{self.count}.parquet"
        self.execute(statement, result)
        return rows_of(pq.read_table(result))

    def close(self) -> None:
        self.process.communicate()


class Spark(SqlEngine):
    name = "Spark"

    def __init__(self, folder: Path, catalog: str) -> None:
        super().__init__(folder, installed("spark"), str(folder), catalog)

    def read(self, table: Table, where: Filter | None = None, snapshot: int | None = None) -> list[Row]:
        version = f"version as of {snapshot}" if snapshot else ""
        condition = where.sql(is_spark=True) if where else "true"
        return self.query(f"select * from {table.in_spark} {version} where {condition}")

    def call(self, procedure: str, table: Table, arguments: str = "") -> Row:
        """Gives the procedure's account of what it did."""
        catalog, name = table.in_spark.split(".", 1)
        return self.query(f"call {catalog}.system.{procedure}(table => '{name}'{arguments and ', '}{arguments})")[0]


class DuckDb(SqlEngine):
    name = "DuckDB"

    def __init__(self, folder: Path) -> None:
        home = installed("duckdb-iceberg")
        super().__init__(folder, home, str(home / "extensions"))

    def scan(self, table: Table, snapshot: int | None = None) -> str:
        version = f", snapshot_from_id = {snapshot}" if snapshot else ""
        return f"iceberg_scan('{table.location()}'{version})"

    def read(self, table: Table, where: Filter | None = None, snapshot: int | None = None) -> list[Row]:
        condition = where.sql(is_spark=False) if where else "true"
        return self.query(f"select * from {self.scan(table, snapshot)} where {condition}")


def delete_by_equality(folder: Path, columns: str, *keys: str) -> None:
    java = ["java", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
    classes = f"{installed('iceberg-rest')}/lib/*"
    subprocess.run([*java, "-cp", classes, HERE / "EqualityDeletes.java", folder, columns, *keys], check=True)
