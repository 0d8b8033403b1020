"""What the trial needs of PostgreSQL and of MySQL.

A server has the database `shop`, which is followed, `copy`, which the sinks write, and `tools`, which no pattern
matches. In PostgreSQL `tools` is a schema of `shop`.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from urllib.parse import urlsplit

# Each value as the server prints it.
Row = tuple[str | None, ...]
# Rows have ids below this, or that many above FAR once their key is a bigint.
IDS = 3000
FAR = 5_000_000_000


class Fault(Exception):
    """A promise was broken."""


class Unavailable(Exception):
    """The connection is lost."""


class Conflict(Exception):
    """A statement lost a race with another transaction or with a migration. Any other error ends the trial."""


@dataclass
class Column:
    name: str
    type: str
    is_nullable: bool
    is_generated: bool
    labels: list[str]

    @property
    def family(self) -> str:
        """Its type without sizes, by a name that both databases take."""
        word = "enum" if self.labels else re.split(r"[( ]", self.type)[0]
        return {"integer": "int", "numeric": "decimal", "character": "varchar", "datetime": "timestamp"}.get(word, word)

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in re.findall(r"\d+", self.type)]


@dataclass
class Table:
    name: str
    # The table that it is a partition of, or inherits from.
    parent: str | None = None
    is_partition: bool = False
    columns: list[Column] = field(default_factory=list)

    @property
    def id(self) -> Column:
        return next(column for column in self.columns if column.name.startswith("id"))


class Session(ABC):
    @abstractmethod
    def run(self, statement: str) -> list[Row]:
        """Raises Unavailable or Conflict."""

    @abstractmethod
    def close(self) -> None: ...

    def number(self, query: str) -> int | None:
        rows = self.run(query)
        return int(rows[0][0]) if rows and rows[0][0] is not None else None


class Database(ABC):
    # The type of its source and its sink, and the pattern for all tables of `shop`.
    connector: str
    pattern: str
    # Whether a truncate can be rolled back.
    has_transactional_ddl: bool

    def __init__(self, url: str) -> None:
        self.server = urlsplit(url)

    def url(self, database: str) -> str:
        return self.server._replace(path=f"/{database}").geturl()

    @abstractmethod
    def connect(self, database: str) -> Session: ...

    @abstractmethod
    def create(self) -> None:
        """Makes the three databases, `tools.numbers`, `tools.samples`, and the empty tables of `shop`."""

    @abstractmethod
    def tables(self, session: Session) -> dict[str, Table]:
        """Those of the session's database, from its catalog."""

    @abstractmethod
    def quoted(self, name: str) -> str: ...

    @abstractmethod
    def insert_new(self, rest: str) -> str:
        """`insert into REST`, leaving out the rows whose key is taken."""

    @abstractmethod
    def lose_log(self, session: Session) -> None:
        """Deletes the log that a stopped pipeline would go on from."""

    def exact(self, column: Column) -> str:
        """An expression that prints all of a column's value."""
        return self.quoted(column.name)

    def leftovers(self, session: Session) -> list[str]:
        """What the pipeline keeps in the server and no longer needs."""
        return []


def common_tables(status: str, lines: str) -> list[str]:
    """`status` is the type of an enum, and `lines` the quoted name of a table."""
    return [
        "create table beats (id int primary key, beat bigint not null)",
        "create table checking (id int primary key, n int, cents bigint not null, fee int)",
        "create table savings (id int primary key, n int, cents bigint not null, rate decimal(6,2))",
        "create table customers (id int primary key, n int, country varchar(10), notes text, visits int)",
        f"""create table orders (id int primary key, n int, customer_id int, total decimal(12,2), status {status},
            memo text)""",
        f"""create table {lines} (id int, sku varchar(12), n int, quantity int, price decimal(8,2),
            primary key (sku, id))""",
        "create table carts (id int primary key, n int, owner varchar(8))",
        """create table carts_items (id int primary key, n int, cart_id int, amount int,
            foreign key (cart_id) references carts (id) on delete cascade on update cascade)""",
        "create index by_cart on carts_items (cart_id)",
        "create table visits (id int, n int, page varchar(8), agent text, seconds int)",
    ]
