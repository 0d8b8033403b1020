"""MySQL: its sessions, its catalog, and the migrations that only it has."""

import re
from contextlib import suppress
from urllib.parse import SplitResult

import pymysql
from database import IDS, Column, Conflict, Database, Fault, Row, Session, Table, Unavailable, common_tables
from migrations import PARTITIONS, Migrations, migration
from mysql_types import SAMPLES, SINCE_9
from pymysql.constants import ER

CONFLICTS = {
    ER.LOCK_DEADLOCK: "deadlock",
    ER.LOCK_WAIT_TIMEOUT: "lock timeout",
    ER.DUP_ENTRY: "duplicate key",
    ER.NO_REFERENCED_ROW_2: "foreign key",
    ER.BAD_FIELD_ERROR: "unknown column",
    ER.NO_SUCH_TABLE: "unknown table",
    ER.TABLE_DEF_CHANGED: "changed table",
}
SETTINGS = """set lock_wait_timeout = 5, innodb_lock_wait_timeout = 5, time_zone = '+05:45',
    sql_mode = 'STRICT_ALL_TABLES'"""
COLUMNS = """
    select table_name, column_name, column_type, is_nullable, generation_expression from information_schema.columns
    where table_schema = database() order by table_name, ordinal_position"""
RANGES = "partition by range (id) ({}, partition rest values less than maxvalue)".format(
    ", ".join(f"partition p{it} values less than ({(it + 1) * IDS // PARTITIONS})" for it in range(PARTITIONS))
)


class MySqlSession(Session):
    def __init__(self, server: SplitResult, database: str) -> None:
        try:
            self.connection = pymysql.connect(
                host=server.hostname,
                port=server.port or 3306,
                user=server.username,
                password=server.password or "",
                database=database,
                autocommit=True,
                conv={},
                use_unicode=False,
                init_command=SETTINGS,
            )
        except (pymysql.OperationalError, OSError) as error:
            raise Unavailable(error) from error

    def run(self, statement: str) -> list[Row]:
        try:
            with self.connection.cursor() as cursor:
                cursor.execute(statement)
                return [
                    tuple(it if it is None else it.decode(errors="backslashreplace") for it in row)
                    for row in cursor.fetchall()
                ]
        except pymysql.Error as error:
            if not self.connection.open:
                raise Unavailable(error) from error
            if error.args[0] in CONFLICTS:
                raise Conflict(CONFLICTS[error.args[0]]) from error
            raise Fault(f"the trial's own statement failed: {error}\n{statement[:500]}") from error

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.connection.close()


class MySql(Database):
    connector, pattern, has_transactional_ddl = "mysql", "shop.*", False

    def connect(self, database: str) -> Session:
        return MySqlSession(self.server, database)

    def create(self) -> None:
        shop = self.connect("test")
        # The copy's default could not hold the text, so the sink must choose a character set.
        for name, characters in {"shop": "utf8mb4", "tools": "utf8mb4", "copy": "latin1"}.items():
            shop.run(f"create database {name} character set {characters}")
        shop.run("use shop")
        self.create_samples(shop)
        for statement in [
            "create table tools.numbers (i int primary key)",
            f"insert into tools.numbers values {', '.join(f'({it})' for it in range(IDS))}",
            *common_tables("enum('new', 'paid', 'cancelled')", "`Order Lines`"),
            f"create table events (id int primary key, n int, kind varchar(8), body text) {RANGES}",
            "create table every_type like tools.samples",
            "alter table every_type add primary key (id)",
            "create table every_type_no_key like tools.samples",
        ]:
            shop.run(statement)
        shop.close()

    def create_samples(self, shop: Session) -> None:
        """A column for each type. The last row is all nulls."""
        samples = {**SAMPLES, **(SINCE_9 if shop.number("select version() not like '8.%'") else {})}
        names = (re.findall(r"\w+", kind)[0] for kind in samples)
        columns = (f"{name}_{index} {kind}" for index, (name, kind) in enumerate(zip(names, samples, strict=True)))
        shop.run(f"create table tools.samples (id int, n int, {', '.join(columns)})")
        for row in range(1 + max(map(len, samples.values()))):
            cells = (values[row] if row < len(values) else "null" for values in samples.values())
            shop.run(f"insert into tools.samples values ({row}, 0, {', '.join(cells)})")
        # MySQL has no catalog of types. The nearest is the types that its own tables use.
        used = "select distinct data_type from information_schema.columns where table_schema {} 'tools'"
        if missing := {*shop.run(used.format("<>"))} - {*shop.run(used.format("="))}:
            raise Fault(f"mysql_types.py has no sample of the types {missing}")

    def tables(self, session: Session) -> dict[str, Table]:
        tables: dict[str, Table] = {}
        for name, column, kind, is_nullable, expression in session.run(COLUMNS):
            assert name and column and kind
            labels = re.findall(r"'(\w+)'", kind) if kind.startswith("enum") else []
            tables.setdefault(name, Table(name)).columns.append(
                Column(column, kind, is_nullable == "YES", bool(expression), labels)
            )
        return tables

    def quoted(self, name: str) -> str:
        return f"`{name}`"

    def exact(self, column: Column) -> str:
        # A float is printed with only six digits.
        return f"cast(`{column.name}` as double)" if column.family == "float" else f"`{column.name}`"

    def insert_new(self, rest: str) -> str:
        return f"insert ignore into {rest}"

    def lose_log(self, session: Session) -> None:
        session.run("flush binary logs")
        session.run(f"purge binary logs to '{session.run('show binary log status')[0][0]}'")


class MySqlMigrations(Migrations):
    timestamp, quote = "datetime(6)", "`"

    def retype(self, table: Table, column: Column, kind: str) -> list[str]:
        return [f"alter table `{table.name}` modify `{column.name}` {kind}"]

    @migration
    def rewrite(self) -> list[str]:
        """Rounds every value, and leaves the type as it was."""
        table, column = self.column(lambda _, it: it.family == "decimal")
        digits, fraction = column.sizes
        return [
            *self.retype(table, column, f"decimal({digits - fraction},0)"),
            *self.retype(table, column, column.type),
        ]

    @migration
    def add_first(self) -> list[str]:
        return [f"alter table `{self.table().name}` add {self.fresh('int')} int first"]

    @migration
    def move_column(self) -> list[str]:
        table, column = self.column(lambda _, it: self.is_free(it))
        return self.retype(table, column, f"{column.type} {self.chance.choice(['first', 'after n'])}")

    @migration
    def add_generated(self) -> list[str]:
        kept = self.chance.choice(["stored", "virtual"])
        return [self.alter(self.table(), f"add {self.fresh('int')} int as (n * 2) {kept}")]

    @migration
    def add_label(self) -> list[str]:
        """The log has only the labels' numbers, which change unless the new one is last."""
        table, column = self.column(lambda _, it: it.family == "enum")
        labels = [*column.labels]
        labels.insert(self.chance.choice([0, len(labels)]), self.fresh("label"))
        return self.retype(table, column, f"enum({', '.join(map(repr, labels))})")

    @migration
    def change_character_set(self) -> list[str]:
        table, column = self.column(lambda _, it: it.family == "text")
        return self.retype(table, column, f"text character set {self.chance.choice(['utf8mb4', 'utf16'])}")

    @migration
    def swap_in_a_rebuilt_table(self) -> list[str]:
        """As tools for online migrations do."""
        table, new, old = self.table(), f"tools.{self.fresh('new')}", f"tools.{self.fresh('old')}"
        if table.name in ("checking", "savings", "carts", "carts_items"):
            table = self.tables["orders"]
        columns = ", ".join(f"`{it.name}`" for it in table.columns if not it.is_generated)
        return [
            f"create table {new} like `{table.name}`",
            f"insert into {new} ({columns}) select {columns} from `{table.name}`",
            f"rename table `{table.name}` to {old}, {new} to `{table.name}`",
            f"drop table {old}",
        ]

    @migration
    def truncate_partition(self) -> list[str]:
        return [
            f"alter table events {RANGES}",
            f"alter table events truncate partition p{self.chance.randrange(PARTITIONS)}",
        ]

    @migration
    def drop_partition(self) -> list[str]:
        return [
            f"alter table events {RANGES}",
            f"alter table events drop partition p{self.chance.randrange(PARTITIONS)}",
        ]

    @migration
    def exchange_partition(self) -> list[str]:
        name = self.fresh("events")
        # The first statement also rebuilds the table, without which one that was altered instantly cannot be exchanged.
        return [
            f"alter table events {RANGES}",
            f"create table {name} like events",
            f"alter table {name} remove partitioning",
            f"insert into {name} ({self.tables['events'].id.name}, n) select i, i from tools.numbers where i < 100",
            f"alter table events exchange partition p0 with table {name}",
        ]
