"""Random changes to a table of orders, and the rows that they leave."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from rows import Row

SCHEMA = {"id": "bigint", "n": "bigint", "status": "text", "total": "decimal(12,2)", "placed_at": "timestamp"}


class Orders:
    def __init__(self, chance: random.Random, keys: int) -> None:
        self.chance, self.keys = chance, keys
        self.rows: dict[int, Row] = {}
        self.count = 0

    def row(self, key: int) -> Row:
        """`n` numbers the changes, so no two rows are equal."""
        return {
            "id": key,
            "n": self.count,
            "status": self.chance.choice(["placed", "paid", "sent", None]),
            "total": Decimal(self.chance.randrange(-1000, 100_000)).scaleb(-2),
            "placed_at": datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=key),
        }

    def change(self) -> Row:
        """Some deletes are of keys that have no row."""
        key = self.chance.randrange(self.keys)
        if self.chance.random() < 0.2:
            self.rows.pop(key, None)
            record = {"op": "delete", **dict.fromkeys(SCHEMA), "id": key, "n": self.count}
        else:
            self.rows[key] = self.row(key)
            record = {"op": "update", **self.rows[key]}
        self.count += 1
        return record

    def changes(self, count: int) -> list[Row]:
        return [self.change() for _ in range(count)]
