"""A pipeline under trial."""

import base64
import json
import math
import subprocess
import time
from collections.abc import Callable, Iterable
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

from fault import Fault
from rows import Row

TIMEOUT_SECONDS = 300


def as_json(value: Any) -> Any:
    match value:
        case dict():
            return {key: as_json(it) for key, it in value.items()}
        case list():
            return [as_json(it) for it in value]
        case bytes():
            return base64.b64encode(value).decode()
        case date():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case float() if not math.isfinite(value):
            return str(value)
        case _:
            return value


class Pipeline:
    """Its source `log` reads what `append` is given, and its processor `rows` is the newest row of each `id`."""

    running: ClassVar[list[subprocess.Popen[bytes]]] = []

    def __init__(self, binary: Path, folder: Path, schema: dict[str, Any], sinks: dict[str, dict[str, Any]]) -> None:
        self.binary, self.folder, self.schema, self.sinks = binary, folder, schema, sinks
        self.log, self.input = folder / "pipeline.log", folder / "log.jsonl"
        self.process: subprocess.Popen[bytes] | None = None
        self.checkpoint_interval = "100ms"
        self.appended = 0
        self.log_start = 0
        folder.mkdir(parents=True)
        self.input.touch()
        self.log.touch()

    def append(self, records: Iterable[Row]) -> None:
        lines = [json.dumps(as_json(it), ensure_ascii=False) + "\n" for it in records]
        with self.input.open("a", encoding="utf-8") as file:
            file.write("".join(lines))
        self.appended += len(lines)

    def start(self, *flags: str, **source: object) -> None:
        log = {"type": "file", "path": str(self.input), "schema": {"op": "text", **self.schema}, **source}
        is_keyed = any(sink["input"] == "rows" for sink in self.sinks.values())
        pipeline = {
            "checkpoint": {"interval": self.checkpoint_interval},
            "sources": {"log": {**log, "on_error": {"then": "stop"}}},
            "processors": {"rows": {"type": "upsert", "input": "log", "key": "id", "op": "op"}} if is_keyed else {},
            "sinks": {name: {**sink, "on_error": {"then": "stop"}} for name, sink in self.sinks.items()},
        }
        path = self.folder / "pipeline.yaml"
        path.write_text(json.dumps(pipeline, indent=2))
        with self.log.open("a") as file:
            print(f"== {time.strftime('%T', time.gmtime())} run", *flags, file=file, flush=True)
            self.log_start = file.tell()
            command = [str(self.binary), "run", str(path), *flags]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        self.running.append(self.process)

    def follow(self, *flags: str, **source: object) -> None:
        self.start(*flags, follow=True, poll_interval="10ms", **source)

    def run(self, *flags: str, status: int = 0) -> None:
        self.start(*flags)
        self.await_end(status)

    def stop(self) -> None:
        assert self.process
        self.process.terminate()
        self.await_end(0)

    def kill(self) -> None:
        assert self.process
        self.check()
        self.process.kill()
        self.process.wait()

    def await_end(self, status: int) -> None:
        assert self.process
        try:
            if (found := self.process.wait(TIMEOUT_SECONDS)) != status:
                raise self.fault(f"the pipeline ended with status {found}, not {status}")
        except subprocess.TimeoutExpired:
            raise self.fault("the pipeline did not end") from None

    def check(self) -> None:
        if self.process and self.process.poll() is not None:
            raise self.fault(f"the pipeline ended by itself, with status {self.process.returncode}")

    def wait(self, seconds: float, is_done: Callable[[], bool] = lambda: False, poll_seconds: float = 0.005) -> bool:
        """Whether it is done in time."""
        deadline = time.monotonic() + seconds
        while not (done := is_done()) and (left := deadline - time.monotonic()) > 0:
            self.check()
            time.sleep(min(poll_seconds, left))
        return done

    def await_(self, what: str, is_done: Callable[[], bool], poll_seconds: float = 0.1) -> None:
        if not self.wait(TIMEOUT_SECONDS, is_done, poll_seconds):
            raise self.fault(f"waited {TIMEOUT_SECONDS} s for {what}")

    def printed(self) -> str:
        """By the last run."""
        with self.log.open("rb") as file:
            file.seek(self.log_start)
            return file.read().decode(errors="replace")

    def fault(self, what: str) -> Fault:
        end = [line[:600] for line in self.printed().splitlines()[-15:]]
        return Fault("\n  ".join([f"{what}; the end of {self.log}:", *end]))

    @classmethod
    def kill_all(cls) -> None:
        for process in cls.running:
            process.kill()
            process.wait()
