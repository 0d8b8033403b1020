"""PostgreSQL: its sessions, its catalog, and the migrations that only it has."""

import json
import time

import psycopg
from database import IDS, Column, Conflict, Database, Fault, Row, Session, Table, Unavailable, common_tables
from migrations import PARTITIONS, Migrations, migration
from postgres_types import NO_INPUT, SAMPLES, WITH_MODIFIERS
from psycopg import errors

CONFLICTS = (
    errors.DeadlockDetected,
    errors.LockNotAvailable,
    errors.SerializationFailure,
    errors.UniqueViolation,
    errors.ForeignKeyViolation,
    errors.UndefinedColumn,
    errors.UndefinedTable,
    errors.UnsafeNewEnumValueUsage,
)
COLUMNS = """
    select c.relname, parent.relname, c.relispartition, a.attname, format_type(a.atttypid, a.atttypmod),
           not a.attnotnull, a.attgenerated <> '',
           (select json_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid = a.atttypid)
    from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
    left join pg_inherits on inhrelid = c.oid left join pg_class parent on parent.oid = inhparent
    where c.relnamespace = 'public'::regnamespace and c.relkind in ('r', 'p') order by c.relname, a.attnum"""
BUILT_IN_TYPES = """
    select typname, typarray <> 0 from pg_type t
    where typnamespace = 'pg_catalog'::regnamespace and typtype not in ('c', 'p')
    and not exists (select from pg_type item where item.typarray = t.oid) order by typname"""


def literal(text: str | None) -> str:
    return "null" if text is None else "'" + text.replace("'", "''") + "'"


class PostgresSession(Session):
    def __init__(self, url: str) -> None:
        try:
            self.connection = psycopg.connect(
                url, autocommit=True, prepare_threshold=None, options="-c lock_timeout=5s"
            )
        except psycopg.OperationalError as error:
            raise Unavailable(error) from error

    def run(self, statement: str) -> list[Row]:
        try:
            result = self.connection.execute(statement.encode()).pgresult
        except psycopg.Error as error:
            if self.connection.closed:
                raise Unavailable(error) from error
            if isinstance(error, CONFLICTS) or "invalid input value for enum" in str(error):
                raise Conflict(type(error).__name__) from error
            raise Fault(f"the trial's own statement failed: {error}\n{statement[:500]}") from error
        assert result
        rows = ((result.get_value(row, column) for column in range(result.nfields)) for row in range(result.ntuples))
        return [tuple(None if value is None else value.decode() for value in row) for row in rows]

    def close(self) -> None:
        self.connection.close()


class Postgres(Database):
    connector, pattern, has_transactional_ddl = "postgres", "public.*", True

    def connect(self, database: str) -> Session:
        return PostgresSession(self.url(database))

    def create(self) -> None:
        first = self.connect("postgres")
        for name in ("shop", "copy"):
            first.run(f"create database {name}")
        first.close()
        shop = self.connect("shop")
        shop.run(f"create schema tools; create table tools.numbers as select generate_series(0, {IDS - 1}) as i")
        shop.run("create type status as enum ('new', 'paid', 'cancelled')")
        self.create_samples(shop)
        for statement in [
            *common_tables("status", '"Order Lines"'),
            "create table events (id int primary key, n int, kind varchar(8), body text) partition by range (id)",
            "create table events_rest partition of events default",
            *(f"create table events_{it} partition of events {bounds(it)}" for it in range(0, PARTITIONS, 2)),
            "create table animals (id int primary key, n int, name varchar(8), weight int)",
            "create table animals_0 (primary key (id)) inherits (animals)",
            "create table every_type (like tools.samples, primary key (id))",
            "create table every_type_no_key (like tools.samples)",
            *(
                f"alter table {it} replica identity full"
                for it in ("visits", "animals", "animals_0", "every_type_no_key")
            ),
        ]:
            shop.run(statement)
        shop.close()

    def create_samples(self, shop: Session) -> None:
        """A column for each type of the catalog, and one for its array. The last row is all nulls."""
        columns = {
            f"modified_{index}": (kind, [*map(literal, values)])
            for index, (kind, values) in enumerate(WITH_MODIFIERS.items())
        }
        for name, has_array in shop.run(BUILT_IN_TYPES):
            if name in NO_INPUT:
                continue
            if name not in SAMPLES:
                raise Fault(f"postgres_types.py has no sample of the type {name}")
            kind, values = f'pg_catalog."{name}"', [*map(literal, SAMPLES[name])]
            columns[f"a_{name}"] = (kind, values)
            # `array[...]` would take vectors for a second dimension.
            if has_array == "t" and name not in ("int2vector", "oidvector"):
                columns[f"many_{name}"] = (f"{kind}[]", [f"array[{', '.join(values)}, null]::{kind}[]", "'{}'"])
            elif has_array == "t":
                columns[f"many_{name}"] = (f"{kind}[]", ["""'{"1 2",NULL}'""", "'{}'"])
        declared = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items())
        shop.run(f"create table tools.samples (id int, n int, {declared})")
        for row in range(1 + max(len(values) for _, values in columns.values())):
            cells = (values[row] if row < len(values) else "null" for _, values in columns.values())
            shop.run(f"insert into tools.samples values ({row}, 0, {', '.join(cells)})")

    def tables(self, session: Session) -> dict[str, Table]:
        tables: dict[str, Table] = {}
        for name, parent, is_partition, column, kind, is_nullable, is_generated, labels in session.run(COLUMNS):
            assert name and column and kind
            table = tables.setdefault(name, Table(name, parent, is_partition == "t"))
            table.columns.append(
                Column(column, kind, is_nullable == "t", is_generated == "t", json.loads(labels or "[]"))
            )
        return tables

    def quoted(self, name: str) -> str:
        return f'"{name}"'

    def insert_new(self, rest: str) -> str:
        return f"insert into {rest} on conflict do nothing"

    def lose_log(self, session: Session) -> None:
        while session.run("select pg_terminate_backend(active_pid) from pg_replication_slots where active"):
            time.sleep(0.05)
        session.run("select pg_drop_replication_slot(slot_name) from pg_replication_slots")

    def leftovers(self, session: Session) -> list[str]:
        return [
            f"the slot {name}" for (name,) in session.run("select slot_name from pg_replication_slots where not active")
        ]


def bounds(partition: int) -> str:
    return f"for values from ({partition * IDS // PARTITIONS}) to ({(partition + 1) * IDS // PARTITIONS})"


class PostgresMigrations(Migrations):
    timestamp = "timestamp"

    def retype(self, table: Table, column: Column, kind: str) -> list[str]:
        return [f'alter table "{table.name}" alter "{column.name}" type {kind}']

    def follow_without_key(self, name: str) -> list[str]:
        return [f"alter table {name} replica identity full"]

    @migration
    def rewrite(self) -> list[str]:
        table, column = self.column(lambda _, it: it.family in ("int", "decimal") and self.is_free(it, also="total"))
        return [f'{self.retype(table, column, column.type)[0]} using "{column.name}" / 2']

    @migration
    def add_volatile_default(self) -> list[str]:
        return [f'alter table "{self.table().name}" add {self.fresh("int")} int default random() * 1000']

    @migration
    def add_generated(self) -> list[str]:
        return [f'alter table "{self.table().name}" add {self.fresh("int")} int generated always as (n * 2) stored']

    @migration
    def add_label(self) -> list[str]:
        return [f"alter type status add value '{self.fresh('label')}' {self.chance.choice(['', 'before $$paid$$'])}"]

    @migration
    def rename_label(self) -> list[str]:
        label = self.pick(
            [it for column in self.tables["orders"].columns for it in column.labels if it not in ("paid", "cancelled")]
        )
        return [f"alter type status rename value '{label}' to '{self.fresh('label')}'"]

    def partitions(self) -> list[str]:
        return [it.name for it in self.tables.values() if it.is_partition and it.name != "events_rest"]

    @migration
    def attach_partition(self) -> list[str]:
        taken = {int(name.split("_")[1]) for name in self.partitions()}
        partition = self.pick([it for it in range(PARTITIONS) if it not in taken])
        name, first, end = (
            self.fresh(f"events_{partition}"),
            partition * IDS // PARTITIONS,
            (partition + 1) * IDS // PARTITIONS,
        )
        return [
            f"create table {name} (like events including all)",
            f"insert into {name} (id, n) select i, i from tools.numbers where i between {first} and {first + 99}",
            f"delete from events where id >= {first} and id < {end}",
            f"alter table events attach partition {name} {bounds(partition)}",
        ]

    @migration
    def detach_partition(self) -> list[str]:
        return [f"alter table events detach partition {self.pick(self.partitions())}"]

    @migration
    def drop_partition(self) -> list[str]:
        return [f"drop table {self.pick(self.partitions())}"]

    @migration
    def truncate_partition(self) -> list[str]:
        return [f"truncate {self.pick([*self.partitions(), 'events_rest'])}"]

    @migration
    def inherit(self) -> list[str]:
        name = self.fresh("animals")
        return [
            f"create table {name} (like animals including all)",
            *self.follow_without_key(name),
            f"insert into {name} (id, n) select i, i from tools.numbers where i < 100",
            f"alter table {name} inherit animals",
        ]

    @migration
    def disinherit(self) -> list[str]:
        """One child stays. With none, the parent would have a key after a reset, which its copy lacks."""
        child = self.pick([it for it in self.tables.values() if it.parent == "animals" and it.name != "animals_0"])
        return [self.alter(child, "no inherit animals")]
