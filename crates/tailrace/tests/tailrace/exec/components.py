"""Ordinary pystorm components. The first argument names the one to run."""

# pystorm has no types.
# mypy: disable-error-code="import-untyped, misc"

import json
import os
import sys
from pathlib import Path
from typing import Any

from pystorm import BatchingBolt, Bolt, ReliableSpout, Tuple


class Numbers(ReliableSpout):
    """Emits the numbers to 39, each once the one before it is acked, and then exits."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.unsent = list(range(40))

    def next_tuple(self) -> None:
        if self.unacked_tuples:
            return
        if not self.unsent:
            os._exit(0)
        n = self.unsent.pop(0)
        self.emit([n], tup_id=str(n), stream="odd" if n % 2 else None)


class Split(Bolt):
    def process(self, tup: Tuple) -> None:
        self.emit([tup.values.n])
        self.emit([f"#{tup.values.n}", 1], stream="tags")


class Tell(Bolt):
    """Says where each tuple came from, and what it holds."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.components = context["task->component"]

    def process(self, tup: Tuple) -> None:
        assert self.components[str(tup.task)] == tup.component
        fields = ",".join(getattr(tup.values, "_fields", []))
        self.tell(f"{tup.component} {tup.stream} ({fields}) {list(tup.values)}")

    def tell(self, words: str) -> None:
        self.emit([words])


class TellToFile(Tell):
    def tell(self, words: str) -> None:
        self.emit(["nobody reads this"])
        with open("told.jsonl", "a") as file:
            print(json.dumps({"told": words}), file=file)


class Batches(BatchingBolt):
    """Emits each batch as a list. While the file `poison` exists, a batch that holds its number raises."""

    def process_batch(self, key: None, tups: list[Tuple]) -> None:
        numbers = [tup.values[0] for tup in tups]
        self.emit([numbers])
        if os.path.exists("poison") and int(Path("poison").read_text()) in numbers:
            raise ValueError("poisoned")
        with open("batches.jsonl", "a") as file:
            print(json.dumps({"numbers": numbers}), file=file)


class Append(BatchingBolt):
    def process_batch(self, key: None, tups: list[Tuple]) -> None:
        with open("out.jsonl", "a") as file:
            file.write("".join(json.dumps(tup.values._asdict()) + "\n" for tup in tups))


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
