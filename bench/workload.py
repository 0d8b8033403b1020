"""One run of an engine on a folder of workloads/.

The folder has a script for each engine, and `digest.sql`, which sums up a result. Its data comes from the nearest
`generate.sql` at or above it. A script that the folder above has too goes into that one's `${QUERY}`.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

import duckdb

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE / "workloads"
SCRIPTS = {"tailrace": "tailrace.yaml", "duckdb": "duckdb.sql", "flink": "flink.sql", "pathway": "pathway_job.py"}


@dataclass
class Run:
    seconds: float
    peak_mib: float
    digest: tuple[object, ...] | None


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", default="target/release/tailrace")
    parser.add_argument("--rows", type=int, default=8_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "tailrace-bench")
    return parser


def fill(script: Path, **values: object) -> str:
    return Template(script.read_text()).substitute(values)


def dataset(workload: Path, root: Path, rows: int) -> Path:
    family = next(folder for folder in (workload, *workload.parents) if (folder / "generate.sql").exists())
    data = root / f"{'rows' if family == WORKLOADS else family.name}-{rows}"
    if not (data / "complete").exists():
        sql = fill(family / "generate.sql", DATA=data, ROWS=rows)
        for written in re.findall(r"\bto '(.+?)'", sql):
            Path(written).parent.mkdir(parents=True, exist_ok=True)
        duckdb.connect().execute(sql)
        (data / "complete").touch()
    return data


def command(engine: str, script: Path, data: Path, out: Path, options: argparse.Namespace) -> list[str]:
    workers = str(options.workers)
    if engine == "tailrace":
        return [options.binary, "run", str(script), "--workers", workers,
                "--set", f"DATA={data}", "--set", f"OUT={out}"]
    if engine == "pathway":
        return ["env", f"PATHWAY_THREADS={workers}", sys.executable, str(script), str(data), str(out)]
    sql, frame = fill(script, DATA=data, OUT=out), script.parent.parent / script.name
    if frame.exists():
        sql = fill(frame, DATA=data, OUT=out, QUERY=sql)
    if engine == "duckdb":
        settings = f"set threads = {workers}; set preserve_insertion_order = false;"
        return [sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", settings + sql]
    flink = importlib.util.find_spec("pyflink")
    if flink is None or not flink.submodule_search_locations:
        sys.exit("Flink is not installed: pip install -r requirements.txt")
    (out / "job.sql").write_text(sql)
    jars = f"{next(iter(flink.submodule_search_locations))}/lib/*"
    # The view keeps millions of rows, and a tight heap would have Flink spend its time collecting garbage.
    heap = "-Xmx8g" if script.parent.name == "view" else "-Xmx4g"
    return ["java", heap, "-XX:+UseParallelGC", "-cp", jars,
            str(HERE / "FlinkSql.java"), str(out / "job.sql"), workers]


def run(engine: str, workload: Path, data: Path, options: argparse.Namespace,
        before: Sequence[str] = (), flags: Sequence[str] = ()) -> Run:
    """`before` goes in front of the engine's command, and `flags` behind it."""
    out = Path(tempfile.mkdtemp(dir=options.data))
    argv = [*before, *command(engine, workload / SCRIPTS[engine], data, out, options), *flags]
    # Neither input that has left the page cache nor what an earlier run left unwritten is this one's cost.
    subprocess.run(["cat", *{file.resolve() for file in data.rglob("*") if file.is_file()}], stdout=subprocess.DEVNULL, check=True)
    os.sync()
    with open(out / "log", "w") as log:
        start = time.perf_counter()
        failed = subprocess.call(["/usr/bin/time", "-f", "%M", "-o", str(out / "peak"), *argv], stdout=log, stderr=log)
        seconds = time.perf_counter() - start
    if failed:
        sys.exit(f"{engine} failed on {workload.name}:\n{(out / 'log').read_text()[-3000:]}")
    has_result = any(not file.name.startswith((".", "_")) for file in out.glob("result/*"))
    digest = duckdb.connect().execute(fill(workload / "digest.sql", OUT=out)).fetchone() if has_result else None
    result = Run(seconds, int((out / "peak").read_text()) / 1024, digest)
    shutil.rmtree(out)
    return result
