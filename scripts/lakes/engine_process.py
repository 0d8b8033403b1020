"""Spark or DuckDB, in the Python environment that scripts/servers installed for it.

Each line of standard input is a statement, with the Parquet file for its result if that is wanted. Each answer is a
line with the seconds that the statement took, or its error.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

Execute = Callable[[str, str | None], None]


def spark(folder: Path, catalog: str) -> Execute:
    from pyspark.sql import SparkSession  # type: ignore[import-not-found,unused-ignore]

    settings = {
        "master": "local[2]",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "driver.memory": "1g",
        "driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "local.dir": str(folder / "spark"),
        "sql.shuffle.partitions": "2",
        "sql.session.timeZone": "UTC",
        "sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    }
    catalogs = {"path": {"type": "hadoop", "warehouse": str(folder)}, "rest": {"type": "rest", "uri": catalog}}
    for name, options in catalogs.items():
        settings[f"sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
        settings |= {f"sql.catalog.{name}.{key}": it for key, it in {**options, "cache-enabled": "false"}.items()}
    session = SparkSession.builder.config(map={f"spark.{key}": it for key, it in settings.items()}).getOrCreate()

    def execute(statement: str, result: str | None) -> None:
        frame = session.sql(statement)
        if result:
            frame.write.parquet(result)

    return execute


def duckdb(extensions: Path) -> Execute:
    from duckdb import connect

    connection = connect(config={"autoinstall_known_extensions": False})
    connection.execute("set timezone = 'UTC'; set enable_progress_bar = false")
    for name in ("avro", "iceberg"):
        connection.load_extension(str(extensions / f"{name}.duckdb_extension"))

    def execute(statement: str, result: str | None) -> None:
        # In a dictionary, DuckDB would write -0.0 as 0.0.
        options = "format parquet, dictionary_size_limit 0"
        connection.execute(f"copy ({statement}) to '{result}' ({options})" if result else statement).fetchall()

    return execute


def main() -> None:
    # Java prints to standard output too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    execute = spark(Path(sys.argv[2]), sys.argv[3]) if sys.argv[1] == "spark" else duckdb(Path(sys.argv[2]))
    for line in sys.stdin:
        request, began = json.loads(line), time.perf_counter()
        answer: dict[str, object]
        try:
            execute(request["statement"], request["result"])
            answer = {"seconds": time.perf_counter() - began}
        except Exception as error:  # noqa: BLE001
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
