"""The package as its users call it. scripts/check-wheel runs this against the installed wheel."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import pandas
import polars
import pyarrow  # type: ignore[import-untyped, unused-ignore]
import pytest

import tailrace

ORDERS = {"city": ["Oslo", "Bonn", "Oslo", None], "total": [5, 7, 11, 1]}
PIPELINE = """
functions:
  home: {type: python, path: udfs.py}
sources:
  numbers: {type: file, path: "${INPUT}", schema: {n: bigint}}
processors:
  homes: {type: sql, query: "select n, home(n) as home from numbers"}
sinks:
  out: {type: file, input: homes, path: out.jsonl}
tests:
  - {name: right, given: {numbers: [{n: 1}]}, expect: {out: [{n: 1}]}}
  - {name: wrong, given: {numbers: [{n: 1}]}, expect: {out: [{n: 2}]}}
"""
UDFS = """
import pathlib, sys
def home(n: int) -> str:
    pathlib.Path("called").touch()
    return sys.prefix if 1 / n else ""
"""


@pytest.fixture
def pipeline(tmp_path: Path) -> Path:
    (tmp_path / "udfs.py").write_text(UDFS)
    (tmp_path / "in.jsonl").write_text('{"n": 1}\n{"n": 0}\n')
    (tmp_path / "p.yaml").write_text(PIPELINE)
    return tmp_path / "p.yaml"


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_a_query_reads_each_kind_of_frame(frame: Callable[[object], tailrace.ArrowStream]) -> None:
    result = tailrace.sql("select city, sum(total) as total from orders group by city order by city",
                          orders=frame(ORDERS))
    assert polars.DataFrame(result).rows() == [("Bonn", 7), ("Oslo", 16), (None, 1)]


def test_values_come_back_as_they_went() -> None:
    row = {"text": "é\0", "day": date(2024, 2, 29), "at": datetime(2024, 1, 1, 12, tzinfo=timezone.utc), "raw": b"\xff",
           "price": Decimal("1.19"), "tags": ["a", None], "point": {"x": 1.5, "label": "p"}, "flag": True}
    rows = [row, dict.fromkeys(row)]
    assert tailrace.sql("select * from t", t=pyarrow.Table.from_pylist(rows)).to_pylist() == rows
    assert tailrace.sql("select * from t", t=polars.DataFrame(rows)).to_pylist() == rows
    kinds = pandas.DataFrame({"kind": pandas.Categorical(["b", "a"])})
    assert tailrace.sql("select upper(kind) as kind from t", t=kinds)["kind"].to_pylist() == ["B", "A"]


def test_frames_join_with_files_whatever_they_are_called(tmp_path: Path) -> None:
    (tmp_path / "cities.csv").write_text("city,country\nOslo,NO\n")
    query = f"""-- A CTE may hide a frame.
        with results as (select * from results where total > 5)
        select Big.total, country from results join Big using (total) join '{tmp_path}/cities.csv' c using (city)"""
    result = tailrace.sql(query, results=pyarrow.table(ORDERS), Big=pyarrow.table({"total": [5, 11]}))
    assert result.to_pylist() == [{"total": 11, "country": "NO"}]


def test_a_long_frame_keeps_its_order_and_an_empty_one_its_columns() -> None:
    numbers = pyarrow.table({"n": range(150_000)})
    assert tailrace.sql("select n from t", t=numbers).equals(numbers)
    assert tailrace.sql("select n from t limit 3", t=numbers).equals(numbers.slice(0, 3))
    assert tailrace.sql("select n from t", t=numbers.slice(0, 0)).equals(numbers.slice(0, 0))


def test_a_mistake_raises_and_a_failed_row_warns() -> None:
    with pytest.raises(tailrace.PipelineError, match="did you mean `total`"):
        tailrace.sql("select totl from orders", orders=pyarrow.table(ORDERS))
    with pytest.raises(TypeError, match="`orders` is a dict"):
        tailrace.sql("select * from orders", orders=ORDERS)  # type: ignore[arg-type]
    with pytest.warns(tailrace.TailraceWarning, match="division by zero"):
        result = tailrace.sql("select 12 / (total - 1) as n from orders", orders=pyarrow.table(ORDERS))
    assert result["n"].to_pylist() == [3, 2, 1]


def test_a_pipeline_is_checked_tested_and_run_with_this_environment(pipeline: Path) -> None:
    variables = {"INPUT": "in.jsonl"}
    assert "home" in tailrace.check(pipeline, variables=variables, connect=True)
    assert "right" in tailrace.test(pipeline, variables=variables, only="right")
    with pytest.raises(tailrace.RunError, match="FAILED +wrong"):
        tailrace.test(pipeline, variables=variables)
    with pytest.raises(tailrace.PipelineError, match="INPUT"):
        tailrace.run(pipeline)
    counts = tailrace.run(pipeline, variables=variables, workers=1)
    assert counts["homes"] == tailrace.Counts(records_in=2, records_out=1, dead_lettered=1, skipped=0, late=0)
    assert json.loads(pipeline.with_name("out.jsonl").read_text()) == {"n": 1, "home": sys.prefix}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_commits_and_ends_with_its_caller(pipeline: Path, ending: signal.Signals) -> None:
    options = {"sources.numbers.follow": True, "checkpoint.interval": "1h"}
    script = ("import signal, tailrace; signal.signal(signal.SIGINT, signal.default_int_handler);"
              f"tailrace.run('p.yaml', variables={{'INPUT': 'in.jsonl'}}, options={options})")
    out = pipeline.with_name("out.jsonl")
    with subprocess.Popen([sys.executable, "-c", script], cwd=pipeline.parent, start_new_session=True) as caller:
        try:
            eventually(pipeline.with_name("called").exists)
        finally:
            # A terminal sends Ctrl-C to the whole group.
            os.killpg(caller.pid, ending)
    assert caller.returncode == -ending
    if ending == signal.SIGKILL:
        eventually(lambda: out.exists() and out.read_text().endswith("\n"))
    assert json.loads(out.read_text())["n"] == 1
