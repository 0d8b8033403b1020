"""Tries the Iceberg tables that tailrace writes on other engines, through kills, and for the speed of a scan.

    python3 scripts/lakes readers
    python3 scripts/lakes kills --kills 100 --seed 1
    python3 scripts/lakes scan --binary target/release/tailrace

It needs pyiceberg, and starts servers of its own. The seed decides the rows and the moments of the kills, but not how
the processes interleave. A failure keeps its folder, with the tables, the pipelines and their logs.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import kills
import readers
import scan
from fault import Fault
from pipeline import Pipeline
from servers import ROOT


def arguments() -> argparse.Namespace:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--binary", type=Path, default=ROOT / "target/debug/tailrace")
    shared.add_argument("--seed", type=int, default=0)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    trials = parser.add_subparsers(dest="trial", required=True)
    trial = trials.add_parser("readers", parents=[shared], help="Spark, DuckDB and pyiceberg on the same tables")
    trial.add_argument("--no-spark", action="store_true", help="runs only what needs no Spark")
    trial.add_argument("--filters", type=int, default=40, help="how many to try on each table")
    trial.add_argument("--only", nargs="+", choices=readers.PARTS, default=readers.PARTS, help="runs no other parts")
    trial = trials.add_parser("kills", parents=[shared], help="kill -9, with a REST catalog and S3")
    trial.add_argument("--kills", type=int, default=100)
    trial = trials.add_parser("scan", parents=[shared], help="DuckDB's scan after many commits of updates")
    trial.add_argument("--rows", type=int, default=1_000_000)
    trial.add_argument("--commits", type=int, default=1000)
    trial.add_argument("--updates", type=int, default=1000, help="in each commit")
    return parser.parse_args()


def main() -> int:
    args, began = arguments(), time.monotonic()
    # The servers are ended then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    binary, folder = args.binary.resolve(), Path(tempfile.mkdtemp(prefix="tailrace-lakes-"))
    try:
        match args.trial:
            case "readers":
                readers.run(binary, folder, args.seed, not args.no_spark, args.only, args.filters)
            case "kills":
                kills.run(binary, folder, args.seed, args.kills)
            case "scan":
                scan.run(binary, folder, args.seed, args.rows, args.commits, args.updates)
    except Fault as fault:
        print(f"\n{args.trial} with seed {args.seed} failed: {fault}\n{folder} has the tables and the logs.")
        return 1
    finally:
        Pipeline.kill_all()
    shutil.rmtree(folder)
    print(f"{args.trial} with seed {args.seed} passed in {time.monotonic() - began:.0f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
