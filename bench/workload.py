"""One run of an engine on a folder of workloads/.

The folder has a script for each engine, and `digest.sql`, which sums up a result. Its data comes from the nearest
`generate.sql` at or above it. A script that the folder above has too goes into that one's `${QUERY}`. What several
scripts share is in a folder that is named as they are: `${FINAL}` in flink.sql is the nearest flink/final.sql.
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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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


def statements(script: Path, **values: object) -> str:
    """A script's SQL, in its frame and with the parts that it names."""
    for folder in (script.parent.parent, script.parent):
        values |= {part.stem.upper(): fill(part, **values).strip() for part in folder.glob(f"{script.stem}/*.sql")}
    sql, frame = fill(script, **values), script.parent.parent / script.name
    return fill(frame, QUERY=sql, **values) if frame.exists() else sql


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
    sql = statements(script, DATA=data, OUT=out)
    if engine == "duckdb":
        settings = f"set threads = {workers}; set preserve_insertion_order = false;"
        return [sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", settings + sql]
    (out / "job.sql").write_text(sql)
    return [*java(workers, keeps_much="mini-batch" in sql), str(out / "job.sql")]


def java(workers: object, keeps_much: bool) -> list[str]:
    flink = importlib.util.find_spec("pyflink")
    if flink is None or not flink.submodule_search_locations:
        sys.exit("Flink is not installed: pip install -r requirements.txt")
    jars = f"{next(iter(flink.submodule_search_locations))}/lib/*"
    # With millions of rows in its state, a tight heap would have Flink spend its time collecting garbage.
    heap = "-Xmx8g" if keeps_much else "-Xmx4g"
    return ["java", heap, "-XX:+UseParallelGC", "-cp", jars, str(HERE / "FlinkSql.java"), str(workers)]


@contextmanager
def scratch(data: Path, options: argparse.Namespace) -> Iterator[Path]:
    """The folder for one run, which is kept if that fails."""
    out = Path(tempfile.mkdtemp(dir=options.data))
    # Neither input that has left the page cache nor what an earlier run left unwritten is this one's cost.
    subprocess.run(["cat", *{file.resolve() for file in data.rglob("*") if file.is_file()}], stdout=subprocess.DEVNULL, check=True)
    os.sync()
    yield out
    # A Flink that stays up may still be deleting its checkpoints.
    shutil.rmtree(out, ignore_errors=True)


def digest(workload: Path, out: Path) -> tuple[object, ...] | None:
    has_result = any(not file.name.startswith((".", "_")) for file in out.glob("result/*"))
    return duckdb.connect().execute(statements(workload / "digest.sql", OUT=out)).fetchone() if has_result else None


def run(engine: str, workload: Path, data: Path, options: argparse.Namespace,
        before: Sequence[str] = (), flags: Sequence[str] = ()) -> Run:
    """`before` goes in front of the engine's command, and `flags` behind it."""
    with scratch(data, options) as out:
        argv = [*before, *command(engine, workload / SCRIPTS[engine], data, out, options), *flags]
        with open(out / "log", "w") as log:
            start = time.perf_counter()
            failed = subprocess.call(["/usr/bin/time", "-f", "%M", "-o", str(out / "peak"), *argv], stdout=log, stderr=log)
            seconds = time.perf_counter() - start
        if failed:
            sys.exit(f"{engine} failed on {workload.name}:\n{(out / 'log').read_text()[-3000:]}")
        return Run(seconds, int((out / "peak").read_text()) / 1024, digest(workload, out))
