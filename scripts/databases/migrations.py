"""The migrations that both databases have. Each gives its statements for the tables as they are now."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

from database import Column, Table

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., list[str]])

PARTITIONS = 6
# The queries, the generated columns and a foreign key name these. So they are neither renamed nor dropped.
NAMED = {"n", "cart_id", "cents", "country", "customer_id", "status", "total"}
QUERIED = {"checking", "savings", "customers", "orders"}
DEFAULTS = {"int": "7", "bigint": "7", "decimal(8,2)": "1.5", "varchar(8)": "'web'", "double precision": "0.1"}


class Inapplicable(Exception):
    """No table has what the migration needs just now."""


def migration(method: Method) -> Method:
    method.__dict__["is_migration"] = True
    return method


class Migrations(ABC):
    timestamp: str
    quote = '"'

    def __init__(self, seed: int) -> None:
        self.chance, self.count = random.Random(f"migrations {seed}"), 0
        self.kinds = [name for name in dir(self) if hasattr(getattr(self, name), "is_migration")]
        self.tables: dict[str, Table] = {}

    def keep(self, kinds: set[str]) -> None:
        self.kinds = sorted(kinds)

    def order(self) -> Iterator[str]:
        """Each kind once, again and again."""
        while self.kinds:
            yield from self.chance.sample(self.kinds, len(self.kinds))

    def statements(self, kind: str, tables: dict[str, Table]) -> list[str]:
        self.tables = tables
        method: Callable[[], list[str]] = getattr(self, kind)
        return method()

    @abstractmethod
    def retype(self, table: Table, column: Column, kind: str) -> list[str]: ...

    def follow_without_key(self, name: str) -> list[str]:
        return []

    def pick(self, choices: list[T]) -> T:
        if not choices:
            raise Inapplicable
        return self.chance.choice(choices)

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}_{self.count}"

    def alterable(self) -> list[Table]:
        return [
            it
            for it in self.tables.values()
            if not it.parent and not it.name.startswith(("beats", "every_type", "staging"))
        ]

    def table(self) -> Table:
        return self.pick(self.alterable())

    def column(self, fits: Callable[[Table, Column], bool]) -> tuple[Table, Column]:
        return self.pick(
            [
                (table, it)
                for table in self.alterable()
                for it in table.columns
                if not it.is_generated and fits(table, it)
            ]
        )

    def is_free(self, column: Column, also: str = "") -> bool:
        """Whether it is no key, and nothing depends on it."""
        return column.name == also or not (column.name in NAMED or column.name.startswith(("id", "sku")))

    def alter(self, table: Table, change: str) -> str:
        return f"alter table {self.quote}{table.name}{self.quote} {change}"

    @migration
    def add_column(self) -> list[str]:
        kind = self.chance.choice([*DEFAULTS, "text", self.timestamp])
        return [self.alter(self.table(), f"add {self.fresh('added')} {kind}")]

    @migration
    def add_default(self) -> list[str]:
        kind, default = self.chance.choice([*DEFAULTS.items()])
        return [
            self.alter(
                self.table(),
                f"add {self.fresh('added')} {kind} {self.chance.choice(['', 'not null'])} default {default}",
            )
        ]

    @migration
    def widen_column(self) -> list[str]:
        def wider(column: Column) -> str | None:
            if column.family == "decimal" and column.sizes[0] < 24:
                return f"decimal({column.sizes[0] + 3},{column.sizes[1] + self.count % 2})"
            return (
                f"varchar({column.sizes[0] + 5})"
                if column.family == "varchar"
                else {"int": "bigint"}.get(column.family)
            )

        table, column = self.column(
            lambda table, it: it.name not in ("n", "cart_id") and it != table.id and wider(it) is not None
        )
        return self.retype(table, column, str(wider(column)))

    @migration
    def widen_key(self) -> list[str]:
        table, column = self.column(
            lambda table, it: it == table.id and it.family == "int" and table.name not in ("events", "carts")
        )
        return self.retype(table, column, "bigint")

    @migration
    def rename_column(self) -> list[str]:
        table, column = self.column(lambda _, it: self.is_free(it))
        return [self.alter(table, f"rename column {column.name} to {self.fresh('renamed')}")]

    @migration
    def rename_key(self) -> list[str]:
        table, column = self.column(
            lambda table, it: it == table.id and table.name not in {*QUERIED, "events", "animals", "carts"}
        )
        return [self.alter(table, f"rename column {column.name} to {self.fresh('id')}")]

    @migration
    def drop_column(self) -> list[str]:
        table, column = self.pick(
            [(table, it) for table in self.alterable() for it in table.columns if self.is_free(it)]
        )
        return [self.alter(table, f"drop column {column.name}")]

    @migration
    def drop_and_add_column(self) -> list[str]:
        """The table ends with the columns that it had, but one has lost its values."""
        table, column = self.column(lambda _, it: self.is_free(it))
        return [self.alter(table, f"drop column {column.name}"), self.alter(table, f"add {column.name} {column.type}")]

    @migration
    def replace_column(self) -> list[str]:
        """Fills a new column, and gives it the name of the old one."""
        # A table that inherits may keep the old column.
        table, column = self.column(lambda table, it: self.is_free(it) and table.name != "animals")
        new = self.fresh("added")
        return [
            self.alter(table, f"add {new} {column.type}"),
            f"update {self.quote}{table.name}{self.quote} set {new} = {column.name} where n < 500",
            self.alter(table, f"drop column {column.name}"),
            self.alter(table, f"rename column {new} to {column.name}"),
        ]

    def create(self, name: str, has_key: bool) -> list[str]:
        return [
            f"create table {name} (id int {'primary key' * has_key}, n int, amount int, note text)",
            *([] if has_key else self.follow_without_key(name)),
            f"insert into {name} (id, n) select i, i from tools.numbers where i < {self.chance.choice([0, 5, 500])}",
        ]

    @migration
    def create_table(self) -> list[str]:
        return self.create(self.fresh("refunds"), has_key=self.chance.random() < 0.7)

    def later_tables(self) -> list[str]:
        return [it.name for it in self.alterable() if it.name[-1].isdigit()]

    @migration
    def drop_table(self) -> list[str]:
        """Several migrations make a table, so this keeps their number down."""
        first, others = self.pick(self.later_tables()), self.later_tables()[4:]
        return [f"drop table {name}" for name in sorted({first, *others})]

    @migration
    def rename_table(self) -> list[str]:
        return [f"alter table {self.pick(self.later_tables())} rename to {self.fresh('returns')}"]

    @migration
    def drop_and_create_table(self) -> list[str]:
        return ["drop table if exists staging", *self.create("staging", has_key=True)]
