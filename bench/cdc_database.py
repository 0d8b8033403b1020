"""The databases of bench/cdc: `shop`, which is followed, and `copy`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import psycopg
import pymysql

# The rows of `tools.numbers`, from which all others are made.
NUMBERS = 10_000
COLUMNS = "id, customer_id, status, total, score, placed_at, email, note"


class Database(ABC):
    # The type of tailrace's source and sink, and its pattern for all tables.
    connector: str
    pattern: str
    # Debezium's settings, besides the address.
    debezium: dict[str, str]
    timestamp: str
    # An expression for a time that is `i` seconds into a year.
    placed_at: str

    def __init__(self, url: str) -> None:
        self.server = urlsplit(url)

    def fill_numbers(self) -> None:
        self.run("create schema tools")
        self.run("create table tools.numbers (i int primary key)")
        self.run(f"insert into tools.numbers values {', '.join(f'({it})' for it in range(NUMBERS))}")

    @abstractmethod
    def run(self, statement: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def checksum(self, table: str, database: str) -> list[tuple[Any, ...]]: ...

    def settle(self) -> None:
        """Does now what the server would otherwise do during the first engine's run."""
        os.sync()

    def url(self, database: str) -> str:
        return self.server._replace(path=f"/{database}").geturl()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("begin")
        yield
        self.run("commit")

    def create_table(self, table: str) -> None:
        self.run(f"""create table {table} (id bigint primary key, customer_id int not null, status varchar(12),
            total decimal(12,2), score double precision, placed_at {self.timestamp}, email varchar(80), note text)""")

    def insert(self, table: str, first: int, rows: int) -> None:
        for start in range(first, first + rows, NUMBERS):
            numbers = f"select i + {start} as i from tools.numbers where i < {min(NUMBERS, first + rows - start)}"
            self.run(f"""insert into {table} ({COLUMNS})
                select i, i % 99991, case i % 3 when 0 then 'new' when 1 then 'paid' else 'shipped' end,
                       i % 100003 / 100.0, i % 1009 / 8.0, {self.placed_at},
                       concat('customer', i % 99991, '@example.com'),
                       case when i % 4 > 0 then concat('Leave the parcel at door ', i) end
                from ({numbers}) numbers""")

    def update(self, table: str, first: int, rows: int) -> None:
        self.run(
            f"update {table} set status = 'returned', total = total + 1 where id >= {first} and id < {first + rows}"
        )

    def delete(self, table: str, first: int, rows: int) -> None:
        self.run(f"delete from {table} where id >= {first} and id < {first + rows}")


class Postgres(Database):
    connector, pattern, timestamp = "postgres", "public.*", "timestamptz"
    placed_at = "timestamptz '2024-01-01 00:00Z' + i * interval '1 second'"

    def __init__(self, url: str) -> None:
        super().__init__(f"{url}?sslmode=disable")
        self.debezium = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.dbname": "shop",
            "database.sslmode": "disable",
            "schema.include.list": "public",
            # tailrace writes messages to the log, to mark places in it.
            "message.prefix.exclude.list": ".*",
        }
        with psycopg.connect(url, autocommit=True) as first:
            first.execute("create database shop")
            first.execute("create database copy")
        self.connection = psycopg.connect(self.url("shop"), autocommit=True)
        self.copy = psycopg.connect(self.url("copy"), autocommit=True)
        self.fill_numbers()
        self.run("analyze tools.numbers")

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []

    def checksum(self, table: str, database: str) -> list[tuple[Any, ...]]:
        query = f"select count(*), sum(hash_record_extended(({COLUMNS}), 0)) from {table}"
        return (self.copy if database == "copy" else self.connection).execute(query.encode()).fetchall()

    def settle(self) -> None:
        self.run("vacuum analyze")
        self.run("checkpoint")
        super().settle()


class MySql(Database):
    connector, pattern, timestamp = "mysql", "shop.*", "datetime(6)"
    placed_at = "timestamp '2024-01-01 00:00:00' + interval i second"

    def __init__(self, url: str) -> None:
        super().__init__(f"{url}?ssl-mode=disabled")
        self.debezium = {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": "5400",
            "database.include.list": "shop",
            "include.schema.changes": "false",
            "database.ssl.mode": "disabled",
            "driver.allowPublicKeyRetrieval": "true",
            "database.connectionTimeZone": "UTC",
        }
        self.connection = pymysql.connect(
            host=self.server.hostname,
            port=self.server.port or 3306,
            user=self.server.username,
            password=self.server.password or "",
            autocommit=True,
        )
        # As for PostgreSQL, no commit waits for the disk. The default buffers are too small to hold the tables.
        self.run("set global sync_binlog = 0, global innodb_flush_log_at_trx_commit = 2")
        self.run(f"set global innodb_buffer_pool_size = {2 << 30}, global innodb_redo_log_capacity = {2 << 30}")
        for statement in ("create database shop", "create database copy", "use shop"):
            self.run(statement)
        self.fill_numbers()

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def checksum(self, table: str, database: str) -> list[tuple[Any, ...]]:
        return self.run(f"select count(*), sum(crc32(concat_ws('|', {COLUMNS}))) from {database}.{table}")
