"""One query over data frames. They reach the command as files of Arrow streams, and so does its result."""

import os
import tempfile
import warnings
from typing import Protocol

import pyarrow  # type: ignore[import-untyped, unused-ignore]

from tailrace._command import TailraceWarning, execute

_BATCH_ROWS = 65_536


class ArrowStream(Protocol):
    """Whatever has the Arrow stream interface: a data frame of pandas or Polars, a table of pyarrow, and others."""

    def __arrow_c_stream__(self, requested_schema: None = None, /) -> object: ...


def sql(query: str, /, **tables: ArrowStream) -> pyarrow.Table:
    """Runs one `select`, which reads each of `tables` by its keyword, and any file by its path in single quotes.

    A row that fails is left out of the result, and a `TailraceWarning` says why.
    """
    for name, table in tables.items():
        if not hasattr(table, "__arrow_c_stream__"):
            raise TypeError(f"`{name}` is a {type(table).__name__}, which has no Arrow stream interface: "
                            "pass a data frame or a table")
    with tempfile.TemporaryDirectory(prefix="tailrace-") as folder:
        arguments = ["sql", "--output=arrow"]
        for number, (name, table) in enumerate(tables.items()):
            path = os.path.join(folder, f"table{number}.arrows")
            _write(table, path)
            arguments.append(f"--table={name}={path}")
        with open(os.path.join(folder, "result"), "w+b") as answer:
            log = execute([*arguments, "--", query], stdout=answer)
        with pyarrow.OSFile(answer.name) as stream:
            result = pyarrow.ipc.open_stream(stream).read_all()
    if log:
        warnings.warn(log, TailraceWarning, stacklevel=2)
    return result


def _write(table: ArrowStream, path: str) -> None:
    with pyarrow.RecordBatchReader.from_stream(table) as batches, pyarrow.ipc.new_stream(path, batches.schema) as file:
        for batch in batches:
            for first in range(0, batch.num_rows, _BATCH_ROWS):
                file.write_batch(batch.slice(first, _BATCH_ROWS))
