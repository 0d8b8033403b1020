"""A random log of changes, and DuckDB's answers over each beginning of it."""

import random
from collections import Counter
from typing import Any

import duckdb

Row = tuple[Any, ...]
Change = dict[str, Any]
KEYS = {"r": 30, "s": 16}
CHANGES = 160


class History:
    """Each change names its table, and has its place in the log as `n`."""

    def __init__(self, chance: random.Random) -> None:
        # Long texts make even these few rows fill several pages of state.
        length = chance.choice([1, 1, 300, 900])

        def values() -> Change:
            choices: dict[str, list[Any]] = {"b": [*range(5)], "c": [*range(-3, 9)], "t": [it * length for it in "abcde"]}
            return {name: None if chance.random() < 0.1 else chance.choice(own) for name, own in choices.items()}

        self.table = [{"a": chance.randrange(6), **values()} for _ in range(5)]
        self.log: list[Change] = []
        for n in range(1, CHANGES + 1):
            table = chance.choice("rrrrsse")
            # The third quarter mostly deletes, so that groups and tables become empty.
            if table != "e" and chance.random() < (0.85 if n * 4 // CHANGES == 2 else 0.15):
                present = [row[0] for row in self.rows(table, n)] or [0]
                self.log.append({"n": n, "tbl": table, "op": "delete", "a": chance.choice(present)})
            else:
                self.log.append({"n": n, "tbl": table, "op": "update", "a": chance.randrange(KEYS.get(table, 4)), **values()})
        self.db = duckdb.connect(config={"threads": 1})
        self.loaded = -1

    def rows(self, table: str, count: int) -> list[Row]:
        rows: dict[int, Row] = {}
        for change in (it for it in self.log[:count] if it["tbl"] == table):
            key = change["n" if table == "e" else "a"]
            rows.pop(key, None)
            if change["op"] != "delete":
                rows[key] = tuple(change[column] for column in "abct")
        return list(rows.values())

    def answer(self, query: str, count: int) -> Counter[Row]:
        """Over the first so many changes."""
        if self.loaded != count:
            self.loaded = count
            tables = {name: self.rows(name, count) for name in "rse"} | {"d": [tuple(row.values()) for row in self.table]}
            for name, rows in tables.items():
                self.db.execute(f"create or replace table {name} (a bigint, b bigint, c bigint, t text)")
                if rows:
                    values = ", ".join(f"({', '.join('null' if it is None else repr(it) for it in row)})" for row in rows)
                    self.db.execute(f"insert into {name} values {values}")
        return Counter(self.db.execute(query).fetchall())

    def answer_unoptimized(self, query: str, count: int) -> Counter[Row]:
        """DuckDB's optimizer has faults of its own."""
        self.db.execute("pragma disable_optimizer")
        try:
            return self.answer(query, count)
        finally:
            self.db.execute("pragma enable_optimizer")
