"""Judges every commit of random queries over random changes against DuckDB's answer from scratch.

    python3 scripts/commits --binary target/debug/tailrace --count 200

Each pipeline has 20 queries. It is run four times, with one to three workers and with much or very little memory for
state, and is killed in two of them. A seed decides the queries, the changes and those settings.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from trial import QUERIES, Trial

ROOT = Path(__file__).resolve().parents[2]
# A kill loses nothing that was written, so the state need not reach a disk.
SCRATCH = "/dev/shm" if os.path.isdir("/dev/shm") else None


def judge(binary: str, seed: int) -> Counter[str]:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        trial = Trial(binary, Path(folder), seed)
        for fault in trial.run():
            trial.tally["wrong"] += 1
            print(f"seed {seed}: {fault}", flush=True)
    return trial.tally + Counter(queries=QUERIES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", default=str(ROOT / "target/debug/tailrace"))
    parser.add_argument("--count", type=int, default=200, help="how many queries")
    parser.add_argument("--seed", type=int, default=0, help="that of the first pipeline; each further one has the next")
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        seeds = range(args.seed, args.seed + -(-args.count // QUERIES))
        tally = sum(pool.map(partial(judge, args.binary), seeds), Counter[str]())
    print(*(f"{count:7} {what}" for what, count in sorted(tally.items())), sep="\n")
    print(f"{tally['queries'] - tally['wrong']} passed, {tally['wrong']} failed")
    return 1 if tally["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
