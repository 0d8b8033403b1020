"""tailrace reads the tables that Spark wrote, with deletes of all three kinds, as Spark does."""

import base64
import json
import subprocess
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from columns import single
from engines import Spark, delete_by_equality
from fault import Fault
from rows import Row, assert_same
from table import Table

ROWS = """select id, case id % 3 when 0 then 'eu' when 1 then 'é/ü' end as region, int(id % 50) as small,
    float(id / 7) as single, cast(id / 8 - 50 as decimal(9,3)) as price, unhex(hex(id)) as blob, id % 2 = 0 as flag,
    date_add(date '1969-12-01', int(id)) as due, timestamp_micros(id * 100000001 - 5000000000) as seen_at,
    array(string(id), null) as tags, map('k', id) as counts, named_struct('x', id, 'y', 'z') as place from range({}, {})"""

# JSON has no types for these.
PARSERS: dict[str, Callable[[Any], object]] = {
    "single": lambda it: single(float(it)),
    "cost": Decimal,
    "blob": base64.b64decode,
    "due": date.fromisoformat,
    "seen_at": datetime.fromisoformat,
}


def read(binary: Path, table: Table) -> list[Row]:
    command = [str(binary), "sql", f"select * from '{table.path}'"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Fault(f"`tailrace sql` failed on {table.path}: {done.stderr[-2000:]}")
    rows = [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]
    return [row | {name: parse(row[name]) for name, parse in PARSERS.items()} for row in rows]


def run(binary: Path, folder: Path, spark: Spark) -> None:
    for kind, version in [("copy_on_write", 1), ("positions", 2), ("equality", 2), ("vectors", 3)]:
        table = Table(folder, f"spark_{kind}")
        name, mode = table.in_spark, "copy-on-write" if version == 1 else "merge-on-read"
        properties = f"'format-version' = '{version}', 'write.delete.mode' = '{mode}', 'write.update.mode' = '{mode}'"
        options = f"using iceberg partitioned by (region) tblproperties ({properties})"
        spark.execute(f"create table {name} {options} as {ROWS.format(0, 3000)}")
        spark.execute(f"delete from {name} where id % 10 = 3")
        if kind == "equality":
            delete_by_equality(table.path, "id,region", "0,eu", "1,eu", "2,null", "2997,eu")
            delete_by_equality(table.path, "small,region", "6,eu")
        # An equality delete does not hold for rows that come after it.
        spark.execute(f"insert into {name} {ROWS.format(2990, 4000)}")
        for change in ["rename column price to cost", "alter column small type bigint", "add column coupon string"]:
            spark.execute(f"alter table {name} {change}")
        spark.execute(f"alter table {name} add partition field days(seen_at)")
        spark.execute(f"update {name} set coupon = 'spring', small = 1e10 where id % 100 = 4")
        deletes = spark.query(f"select distinct content, file_format from {name}.delete_files")
        wanted = {"positions": (1, "PARQUET"), "equality": (2, "PARQUET"), "vectors": (1, "PUFFIN")}.get(kind)
        if wanted and wanted not in [(it["content"], it["file_format"]) for it in deletes]:
            raise Fault(f"{table.name} has the delete files {deletes}, and none of its kind")
        rows = spark.read(table)
        assert_same(f"tailrace reading {table.name}", read(binary, table), rows)
        print(f"{table.name}: tailrace and Spark agree on {len(rows)} rows")
