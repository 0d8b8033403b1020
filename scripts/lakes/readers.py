"""Other engines beside tailrace, on the same tables."""

import random
from contextlib import ExitStack, closing
from pathlib import Path

import every_type
import other_writers
import spark_tables
from engines import DuckDb, PyIceberg, Reader, Spark
from servers import server
from table import Table

PARTS = ["every_type", "spark_tables", *(it.__name__ for it in other_writers.SCENARIOS)]


def run(binary: Path, folder: Path, seed: int, has_spark: bool, parts: list[str], most_filters: int) -> None:
    with ExitStack() as stack:
        readers: list[Reader] = [PyIceberg(), stack.enter_context(closing(DuckDb(folder)))]
        if has_spark:
            url = stack.enter_context(server("iceberg-rest", folder))["ICEBERG_REST_URL"]
            spark = stack.enter_context(closing(Spark(folder, url)))
            readers.append(spark)
        print(f"the readers are {', '.join(it.name for it in readers)}")
        if "every_type" in parts:
            every_type.run(binary, folder, random.Random(seed), readers, most_filters)
        if not has_spark:
            return
        if "spark_tables" in parts:
            spark_tables.run(binary, folder, spark)
        for scenario in (it for it in other_writers.SCENARIOS if it.__name__ in parts):
            for table in [Table(folder, f"{scenario.__name__}_path"), Table(folder, f"{scenario.__name__}_rest", url)]:
                scenario(other_writers.Trial(binary, table, random.Random(seed), spark, readers))
