"""One JVM for many of Flink's runs. It starts once, and its later jobs run on code that is already compiled."""

import argparse
import subprocess
import sys
from pathlib import Path

from workload import SCRIPTS, Run, digest, java, scratch, statements


class WarmFlink:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        # It ends when its input does, which is with this process.
        self.jvm = subprocess.Popen(java(options.workers, keeps_much=True), text=True,
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.is_warm = False

    def run(self, workload: Path, data: Path) -> Run:
        """The jobs share their memory, so a run's peak is not known, and is given as 0."""
        if not self.is_warm:
            self.is_warm = True
            self.run(workload, data)
        assert self.jvm.stdin and self.jvm.stdout
        with scratch(data, self.options) as out:
            (out / "job.sql").write_text(statements(workload / SCRIPTS["flink"], DATA=data, OUT=out))
            print(out / "job.sql", file=self.jvm.stdin, flush=True)
            log = []
            while (line := self.jvm.stdout.readline()) not in ("", "failed\n"):
                if line.startswith("seconds "):
                    return Run(float(line.split()[1]), 0, digest(workload, out))
                log += [] if line.startswith("\t") else [line]
            sys.exit(f"flink failed on {workload.name}:\n{''.join(log)[-3000:]}")
