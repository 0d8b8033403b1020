"""A stream processor that accounts for every record: SQL over data frames, and pipelines from Python."""

from tailrace._command import PipelineError, RunError, TailraceError, TailraceWarning
from tailrace._pipeline import Counts, check, run, test
from tailrace._sql import ArrowStream, sql

__all__ = [
    "ArrowStream",
    "Counts",
    "PipelineError",
    "RunError",
    "TailraceError",
    "TailraceWarning",
    "check",
    "run",
    "sql",
    "test",
]
