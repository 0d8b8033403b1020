"""Checking, testing and running a pipeline file."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

from tailrace._command import RunError, execute

_Path = str | os.PathLike[str]
_Values = Mapping[str, str | int | float | bool | os.PathLike[str]]


@dataclass(frozen=True)
class Counts:
    """What one operator did with its records in one run."""

    records_in: int
    records_out: int
    dead_lettered: int
    skipped: int
    late: int


def run(pipeline: _Path, *, variables: _Values | None = None, options: _Values | None = None,
        workers: int | None = None, fresh: bool = False) -> dict[str, Counts]:
    """Runs a pipeline from its state until its input ends, and gives each operator's counts.

    `variables` fill its `${NAME}`s, and `options` replace values by their paths, such as `checkpoint.interval`. On
    Ctrl-C it commits what it has read, and then raises `KeyboardInterrupt`.
    """
    with tempfile.NamedTemporaryFile(prefix="tailrace-") as summary:
        flags = [f"--summary={summary.name}", *["--fresh"] * fresh, *[f"--workers={workers}"] * (workers is not None)]
        execute(["run", *flags, *_arguments(pipeline, variables, options)], echoes=True)
        # A run that is stopped before it has a plan counts nothing.
        operators = json.loads(summary.read() or "{}").get("operators", {})
    return {name: Counts(own["in"], own["out"], own["dead_lettered"], own["skipped"], own["late"])
            for name, own in operators.items()}


def test(pipeline: _Path, *, only: str | None = None, variables: _Values | None = None,
         options: _Values | None = None) -> str:
    """Runs a pipeline's `tests` in memory, or those with `only` in their names, and gives the report.

    If one fails, it raises a `RunError` with that report.
    """
    return _report(["test", *[f"--only={only}"] * (only is not None), *_arguments(pipeline, variables, options)])


def check(pipeline: _Path, *, connect: bool = False, variables: _Values | None = None,
          options: _Values | None = None) -> str:
    """Validates a pipeline, and gives each sink's columns and guarantee. With `connect`, it also tries each service."""
    return _report(["check", *["--connect"] * connect, *_arguments(pipeline, variables, options)])


def _arguments(pipeline: _Path, variables: _Values | None, options: _Values | None) -> list[str]:
    flags = [f"--{flag}={name}={str(value).lower() if isinstance(value, bool) else value}"
             for flag, values in [("set", variables), ("option", options)] for name, value in (values or {}).items()]
    return [*flags, "--", os.fspath(pipeline)]


def _report(arguments: list[str]) -> str:
    with tempfile.TemporaryFile() as printed:
        def text() -> str:
            printed.seek(0)
            return printed.read().decode(errors="replace")

        try:
            execute(arguments, stdout=printed)
        except RunError as error:
            raise RunError(f"{text()}{error}") from None
        return text()
