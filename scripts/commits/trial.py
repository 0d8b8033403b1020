"""One pipeline with many queries over one log, run through kills, and judged at each of its commits.

The last query joins all their rows with the number of changes that have been read. So each commit adds the whole of
every result to its changelog, marked with the beginning of the log that it must be the answer for.
"""

import json
import random
import re
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
from history import CHANGES, History, Row
from queries import COLUMNS, Queries

QUERIES = 20
RUNS = 4
SCHEMA = {"a": "bigint", "b": "bigint", "c": "bigint", "t": "text"}
# The first so many queries also write their result and their changelog, as users would have them.
WRITTEN = 3


def lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def row_of(record: dict[str, Any]) -> Row:
    return tuple(record[column] for column in COLUMNS)


class Trial:
    def __init__(self, binary: str, folder: Path, seed: int) -> None:
        self.binary, self.folder, self.chance = binary, folder, random.Random(seed)
        self.history, self.tally = History(self.chance), Counter[str]()
        self.queries: list[str] = []
        while len(self.queries) < QUERIES:
            query = Queries(self.chance).query()
            try:
                self.history.answer(query, 0)
                self.queries.append(query)
            except (duckdb.NotImplementedException, duckdb.BinderException, duckdb.InternalException):
                self.tally["that DuckDB cannot answer, drawn again"] += 1

    def pipeline(self) -> dict[str, Any]:
        def sql(query: str) -> dict[str, str]:
            return {"type": "sql", "query": query}

        def file(source: str, path: str, **options: bool) -> dict[str, Any]:
            return {"type": "file", "input": source, "path": f"{path}.jsonl", **options}

        results = " union all ".join(f"select {number} as query, * from q{number}" for number in range(QUERIES))
        log = {"type": "file", "path": "log.jsonl", "schema": {"n": "bigint", "tbl": "text", "op": "text", **SCHEMA}}
        return {
            "checkpoint": {"interval": "5ms"},
            "max_state_memory": self.chance.choice(["1GiB", "64KiB"]),
            "sources": {"log": {**log, "max_rate": 1000}},
            "tables": {"d": {"type": "file", "path": "d.jsonl", "schema": SCHEMA}},
            "processors": {
                **{f"{it}_log": sql(f"select op, a, b, c, t from log where tbl = '{it}'") for it in "rs"},
                **{it: {"type": "upsert", "input": f"{it}_log", "key": "a", "op": "op"} for it in "rs"},
                "e": sql("select a, b, c, t from log where tbl = 'e'"),
                **{f"q{number}": sql(query) for number, query in enumerate(self.queries)},
                "marked": sql(f"select * from (select count(*) as n from log) read left join ({results}) results on true"),
            },
            "sinks": {
                "commits": file("marked", "commits", changelog=True),
                **{f"result{it}": file(f"q{it}", f"result{it}") for it in range(WRITTEN)},
                **{f"changes{it}": file(f"q{it}", f"changes{it}", changelog=True) for it in range(WRITTEN)},
            },
        }

    def command(self, *words: str) -> list[str]:
        return [self.binary, words[0], *words[1:], str(self.folder / "pipeline.yaml")]

    def run(self) -> Iterator[str]:
        """Gives what is wrong."""
        (self.folder / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in self.history.table))
        seconds = 0.3
        for number in range(1, RUNS + 1):
            (self.folder / "log.jsonl").write_text("".join(json.dumps(it) + "\n" for it in self.history.log[: CHANGES * number // RUNS]))
            (self.folder / "pipeline.yaml").write_text(json.dumps(self.pipeline()))
            is_killed, start = 1 < number < RUNS, time.monotonic()
            argv = self.command("run", "--workers", str(self.chance.randint(1, 3)))
            patience = seconds * self.chance.uniform(0.3, 1) if is_killed else 600
            try:
                done = subprocess.run(argv, capture_output=True, text=True, timeout=patience, check=False)
            except subprocess.TimeoutExpired:
                if not is_killed:
                    raise
                self.tally["kills"] += 1
                continue
            seconds = time.monotonic() - start
            self.tally["runs that spilled"] += "spills to disk" in done.stderr
            if done.returncode:
                self.tally["wrong"] += QUERIES - 1
                yield done.stderr[-3000:]
                return
        letters = subprocess.run(self.command("dead-letters", "list"), capture_output=True, text=True, check=True).stdout
        yield from (f"a dead letter: {letter}" for letter in letters.splitlines()[:1])
        yield from self.judge_commits()
        yield from self.judge_sinks()

    def keys(self) -> dict[int, list[int]]:
        """The columns that `explain` says are unique in each query."""
        plan = subprocess.run(self.command("explain"), capture_output=True, text=True, check=True).stdout
        found = (re.match(r"q(\d+):.*\n  rows +updating, (?:by \((.*?)\)|at most one row)", it, re.DOTALL) for it in plan.split("\n\n"))
        return {int(it[1]): [COLUMNS.index(name) for name in re.findall(r"\w+", it[2] or "")] for it in found if it}

    def judge_commits(self) -> Iterator[str]:
        shown: dict[int, dict[int, Counter[Row]]] = defaultdict(lambda: defaultdict(Counter))
        for record in lines(self.folder / "commits.jsonl"):
            if record["op"] == "insert":
                shown[record["n"]][record["query"]][row_of(record)] += 1
        if CHANGES not in shown:
            yield "the last change was never committed"
        wrong, keys = set[int](), self.keys()
        for count, results in sorted(shown.items()):
            for number, query in ((number, query) for number, query in enumerate(self.queries) if number not in wrong):
                self.tally["results judged"] += 1
                ours, fault = results[number], self.difference(query, count, results[number])
                if number in keys and len({tuple(row[it] for it in keys[number]) for row in ours}) < ours.total():
                    fault = fault or f"the columns {keys[number]} are not unique"
                if fault:
                    wrong.add(number)
                    yield f"q{number} after {count} changes: {fault}\n  {query}"

    def judge_sinks(self) -> Iterator[str]:
        for number, query in enumerate(self.queries[:WRITTEN]):
            folded = Counter[Row]()
            for record in lines(self.folder / f"changes{number}.jsonl"):
                folded[row_of(record)] += 1 if record["op"] == "insert" else -1
                if folded[row_of(record)] < 0:
                    yield f"the changelog of q{number} deletes a row that is not there\n  {query}"
            for sink, rows in [("changelog", +folded), ("result", Counter(map(row_of, lines(self.folder / f"result{number}.jsonl"))))]:
                if fault := self.difference(query, CHANGES, rows):
                    yield f"the {sink} of q{number}: {fault}\n  {query}"

    def difference(self, query: str, count: int, ours: Counter[Row]) -> str | None:
        theirs = self.history.answer(query, count)
        if ours == theirs:
            return None
        if ours == self.history.answer_unoptimized(query, count):
            self.tally["where DuckDB agrees only without its optimizer"] += 1
            return None
        extra, missing = ([(*row[:3], row[3] and row[3][0]) for row in it.elements()][:6] for it in (ours - theirs, theirs - ours))
        return f"it has {extra} and lacks {missing}"
