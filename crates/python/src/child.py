"""What a child of tailrace runs: it loads the user's file, and then calls its functions for the rows that come.

message.rs has the form of a message, and arguments.rs that of a column. Whatever is done for each value is left to a
function in C where there is one.
"""

# It runs the user's code, which may raise anything, on any Python from 3.9 on.
# ruff: noqa: BLE001, S102, UP017

from __future__ import annotations

import decimal
import importlib
import json
import os
import reprlib
import signal
import struct
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta, timezone
from itertools import accumulate, chain, repeat, starmap
from typing import Any, BinaryIO

PATH = sys.argv[1]
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
EPOCH_DAY = EPOCH.toordinal()
MICROSECOND = timedelta(microseconds=1)
EXACT = decimal.Context(prec=100, rounding=decimal.ROUND_HALF_UP)
# These are about the values or the code, so a retry would only hold the other rows up.
FINAL = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, StopIteration, TypeError, ValueError)


def unpack(code: str, part: bytes) -> Sequence[Any]:
    return struct.unpack(f"<{len(part) // struct.calcsize(code)}{code}", part)


def pack(code: str, values: Sequence[Any]) -> bytes:
    return struct.Struct(f"<{len(values)}{code}").pack(*values)


def pieces(lengths: Sequence[int], whole: Sequence[Any]) -> list[Any]:
    ends = list(accumulate(lengths))
    return [whole[start:end] for start, end in zip(chain([0], ends), ends)]


def read(kind: list[Any], parts: Iterator[bytes], count: int) -> Sequence[Any]:
    """The values of one column."""
    is_present = next(parts)
    if not is_present:
        return read_values(kind, parts, count)
    present = iter(read_values(kind, parts, is_present.count(1)))
    return [next(present) if flag else None for flag in is_present]


def read_values(kind: list[Any], parts: Iterator[bytes], count: int) -> Sequence[Any]:
    name = kind[0]
    if name == "number":
        return unpack(kind[1], next(parts))
    if name == "boolean":
        return unpack("?", next(parts))
    if name == "date":
        return [date.fromordinal(EPOCH_DAY + day) for day in unpack("i", next(parts))]
    if name == "timestamp":
        return [EPOCH + MICROSECOND * time for time in unpack("q", next(parts))]
    if name == "struct":
        fields = [read(field, parts, count) for field in kind[1].values()]
        return [dict(zip(kind[1], row)) for row in zip(*fields)]
    lengths = unpack("I", next(parts))
    if name == "array":
        return pieces(lengths, list(read(kind[1], parts, sum(lengths))))
    if name == "map":
        keys, values = read(kind[1], parts, sum(lengths)), read(kind[2], parts, sum(lengths))
        return list(map(dict, pieces(lengths, list(zip(keys, values)))))
    data = next(parts)
    if name == "bytes":
        return pieces(lengths, data)
    texts = list(map(bytes.decode, pieces(lengths, data))) if lengths or not count else data.decode().split("\0")
    return texts if name == "text" else list(map(json.loads if name == "json" else decimal.Decimal, texts))


def write(kind: list[Any], values: Sequence[Any]) -> list[bytes]:
    """The parts of one column. It raises if a value does not fit."""
    try:
        return [b"", *write_values(kind, values)]
    except Exception:
        present = [value for value in values if value is not None]
        if len(present) == len(values):
            raise
        return [bytes([value is not None for value in values]), *write_values(kind, present)]


def write_values(kind: list[Any], values: Sequence[Any]) -> list[bytes]:
    """It raises for a None too, so that a column with none is never searched for one."""
    name = kind[0]
    if name == "number":
        return [pack(kind[1], values)]
    if name == "text":
        joined = "\0".join(values).encode()
        if joined.count(0) == len(values) - 1:
            return [b"", joined]
        return write_values(["bytes"], list(map(str.encode, values)))
    classes = set(map(type, values))
    if name == "json" and type(None) not in classes:
        return write_values(["text"], list(map(json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode, values)))
    # NumPy's is no subclass of Python's.
    if name == "boolean" and all(own.__name__ in ("bool", "bool_") for own in classes):
        return [pack("?", values)]

    def are(*wanted: type) -> bool:
        return all(issubclass(own, wanted) for own in classes)

    if name == "date" and are(date) and not any(issubclass(own, datetime) for own in classes):
        return [pack("i", [day.toordinal() - EPOCH_DAY for day in values])]
    if name == "timestamp" and are(datetime):
        times = (time if time.tzinfo else time.replace(tzinfo=timezone.utc) for time in values)
        return [pack("q", [(time - EPOCH) // MICROSECOND * kind[1] for time in times])]
    if name == "decimal" and are(decimal.Decimal, int, float):
        return [b"".join([scaled(number, kind[1], kind[2]) for number in values])]
    if name == "struct" and are(dict) and all(row.keys() <= kind[1].keys() for row in values):
        return [part for key, field in kind[1].items() for part in write(field, [row.get(key) for row in values])]
    lengths = pack("I", list(map(len, values)))
    if name == "bytes" and are(bytes, bytearray):
        return [lengths, b"".join(values)]
    if name == "array" and all(issubclass(own, (list, tuple)) or own.__name__ == "ndarray" for own in classes):
        return [lengths, *write(kind[1], list(chain.from_iterable(values)))]
    if name == "map" and are(dict):
        keys = write_values(kind[1], list(chain.from_iterable(values)))
        return [lengths, b"", *keys, *write(kind[2], [value for row in values for value in row.values()])]
    raise TypeError


def scaled(number: decimal.Decimal | float, precision: int, scale: int) -> bytes:
    """It is rounded as a cast in SQL rounds it, a float by its shortest digits."""
    shifted = decimal.Decimal(str(number)).scaleb(scale, EXACT).quantize(decimal.Decimal(1), context=EXACT)
    if abs(int(shifted)) >= 10**precision:
        raise OverflowError
    return int(shifted).to_bytes(16, "little", signed=True)


def reason(error: BaseException) -> dict[str, Any]:
    """Its class, its message and the last line of the user's file that it passed."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == PATH]
    try:
        message = str(error)[:2000].encode(errors="replace").decode()
    except Exception:
        message = ""
    place = f" ({os.path.basename(PATH)}:{lines[-1]})" if lines else ""
    if isinstance(error, ModuleNotFoundError):
        place += f"; install it for {sys.executable}, or name another Python with `python`"
    return {"message": f"{type(error).__name__}{': ' if message else ''}{message}{place}",
            "is_final": isinstance(error, FINAL) and not isinstance(error, OSError)}


def call_rows(function: Callable[..., Any], head: dict[str, Any], parts: Iterator[bytes]) -> list[bytes]:
    count, kind = head["rows"], head["returns"]
    columns = [read(argument, parts, count) for argument in head["takes"]]
    calls = map(function, *columns) if columns else starmap(function, repeat((), count))
    results: list[Any] = []
    failed = []
    while len(results) < count:
        # After an exception the results so far stay in the list, and the calls go on with the next row.
        try:
            results.extend(calls)
            if len(results) < count:
                raise StopIteration
        except BaseException as error:
            failed.append((len(results), reason(error)))
            results.append(None)
    try:
        column = write(kind, results)
    except Exception:
        for row, value in enumerate(results):
            try:
                write(kind, [value])
            except Exception:
                message = f"it returned {reprlib.repr(value)}, which does not fit {head['type_name']}"
                failed.append((row, {"message": message, "is_final": True}))
                results[row] = None
        column = write(kind, results)
    return [json.dumps({"failed": failed}).encode(), *column]


def call_batch(function: Callable[..., Any], head: dict[str, Any], parts: Iterator[bytes]) -> list[Any]:
    arrow = sys.modules["pyarrow"]
    result = function(*arrow.ipc.open_stream(next(parts)).read_next_batch().columns)
    if isinstance(result, (str, bytes, dict)) or not hasattr(result, "__len__"):
        raise TypeError(f"it returned {reprlib.repr(result)}, which is no array")
    if not isinstance(result, arrow.Array):
        result = arrow.chunked_array(result) if hasattr(result, "__arrow_c_stream__") else arrow.array(result)
    if isinstance(result, arrow.ChunkedArray):
        result = result.combine_chunks()
    if len(result) != head["rows"]:
        raise ValueError(f"it returned {len(result)} values for {head['rows']} rows")
    batch, stream = arrow.record_batch([result], ["result"]), arrow.BufferOutputStream()
    with arrow.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return [b"{}", stream.getvalue()]


def answer(module: types.ModuleType, head: dict[str, Any], parts: Iterator[bytes]) -> list[Any]:
    if "function" not in head:
        exec(compile(next(parts), PATH, "exec", dont_inherit=True), vars(module))
        return [b"{}"]
    function, keywords = getattr(module, head["function"]), head.get("keywords")
    if not callable(function):
        raise TypeError(f"`{head['function']}` is no function")
    if head["batch"]:
        importlib.import_module("pyarrow.ipc")
    if "rows" not in head:
        return [b"{}"]

    def with_keywords(*values: Any) -> Any:
        first = len(values) - len(head["keywords"])
        return function(*values[:first], **dict(zip(head["keywords"], values[first:])))

    return (call_batch if head["batch"] else call_rows)(with_keywords if keywords else function, head, parts)


def take_descriptors() -> int:
    """Gives the socket. The user's code reads nothing from standard input, and prints to the log."""
    socket, lifeline, nothing = os.dup(0), os.dup(1), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if os.fork() == 0:
        try:
            for descriptor in (1, 2, socket):
                os.close(descriptor)
            os.read(lifeline, 1)
        finally:
            os.killpg(0, signal.SIGKILL)
    os.close(lifeline)
    os.close(nothing)
    return socket


def receive(requests: BinaryIO) -> list[bytes]:
    """No part, once tailrace has no more to ask."""
    count = int.from_bytes(requests.read(8), "little")
    return [requests.read(int.from_bytes(requests.read(8), "little")) for _ in range(count)]


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    name = os.path.splitext(os.path.basename(PATH))[0]
    module = types.ModuleType(f"{name}_functions" if name in sys.modules else name)
    module.__file__, sys.modules[module.__name__] = PATH, module
    sys.path.insert(0, os.path.dirname(PATH))
    while request := receive(requests):
        try:
            reply = answer(module, json.loads(request[0]), iter(request[1:]))
        except BaseException as error:
            reply = [json.dumps({"error": reason(error)}).encode()]
        replies.write(len(reply).to_bytes(8, "little"))
        for part in reply:
            replies.write(len(part).to_bytes(8, "little"))
            replies.write(part)
        replies.flush()


with open(take_descriptors(), "rb", 1 << 16) as reader, open(reader.fileno(), "wb", 1 << 18, closefd=False) as writer:
    serve(reader, writer)
