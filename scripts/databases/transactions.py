"""Random transactions, for the tables as they are now."""

import random

from database import FAR, IDS, Column, Database, Table

ACCOUNTS = ("checking", "savings")
TEXT = "tab\there, line\nthere, ''quotes'' \"too\", é, 🦀"


class Transactions:
    def __init__(self, database: Database, chance: random.Random) -> None:
        self.database, self.chance = database, chance

    def first_rows(self, tables: dict[str, Table]) -> list[str]:
        statements = ["insert into beats values (1, 0)", *self.fill_accounts()]
        for table in self.writable(tables):
            statements += [self.insert(table, 0, IDS // 2 - 1), self.insert(table, IDS // 2, IDS - 1)]
            statements += [self.large_value(table) for _ in range(30)]
        return statements + [
            it for name in tables if name.startswith("every_type") for it in self.samples(tables[name])
        ]

    def one(self, tables: dict[str, Table]) -> tuple[str, list[str]]:
        """Its kind and its statements."""
        chance, writable = self.chance, self.writable(tables)
        if chance.random() < 0.01:
            table = chance.choice([it for it in writable if it.name != "carts"])
            return "truncates", [
                "begin",
                self.change(table),
                f"truncate {self.name(table)}",
                self.insert(table, 0, IDS // 3),
                "commit",
            ]
        if chance.random() < 0.01:
            empty = "truncate" if self.database.has_transactional_ddl else "delete from"
            return "transactions that refill the accounts", [
                "begin",
                *(f"{empty} {it}" for it in ACCOUNTS),
                *self.fill_accounts(),
                "commit",
            ]
        is_large = chance.random() < 0.04
        # Locks are taken in the order of the tables' names, so that writers seldom deadlock.
        steps = [
            [self.change(it, is_large)]
            for it in sorted(chance.choices(writable, k=chance.randint(1, 4)), key=self.name)
        ]
        if chance.random() < 0.1:
            steps.append(self.samples(tables[chance.choice(["every_type", "every_type_no_key"])]))
        if chance.random() < 0.3:
            steps.append(self.change_key(chance.choice(writable)))
        if chance.random() < 0.6:
            rows, cents = self.between("id", *self.span(is_large)), chance.randint(1, 99)
            steps = [
                [f"update checking set cents = cents - {cents} where {rows}"],
                *steps,
                [f"update savings set cents = cents + {cents} where {rows}"],
            ]
        kind = "large transactions" if is_large else "small transactions"
        if chance.random() < 0.2:
            at, kind = chance.randrange(len(steps)), "transactions with savepoints"
            undone = [
                f"update savings set cents = cents + 1 where id = {chance.randrange(IDS)}",
                self.change(chance.choice(writable), is_large),
            ]
            steps[at] = [
                "savepoint kept",
                *steps[at],
                "savepoint undone",
                *undone,
                "rollback to undone",
                "release savepoint kept",
            ]
        statements = ["begin", *(statement for step in steps for statement in step)]
        return (
            ("rollbacks", [*statements[:-1], "rollback"]) if chance.random() < 0.1 else (kind, [*statements, "commit"])
        )

    def writable(self, tables: dict[str, Table]) -> list[Table]:
        return [
            it
            for it in tables.values()
            if not it.is_partition and not it.name.startswith(("beats", "every_type", *ACCOUNTS))
        ]

    def name(self, table: Table) -> str:
        return self.database.quoted(table.name)

    def fill_accounts(self) -> list[str]:
        cents = self.chance.randrange(1000)
        return [
            f"insert into {name} (id, n, cents) select i, i, {sign}(i + {cents}) from tools.numbers"
            for name, sign in zip(ACCOUNTS, "+-", strict=True)
        ]

    def span(self, is_large: bool) -> tuple[int, int]:
        rows = self.chance.randint(IDS // 10, IDS) if is_large else self.chance.choice([1, 1, 1, 3, 20])
        first = self.chance.randint(0, IDS - rows)
        return first, first + rows - 1

    def between(self, column: str, first: int, last: int) -> str:
        return f"{column} between {first} and {last}"

    def offset(self, table: Table) -> int:
        return FAR if table.id.family == "bigint" and self.chance.random() < 0.2 else 0

    def settable(self, table: Table) -> list[Column]:
        return [it for it in table.columns if not it.is_generated and it != table.id]

    def change(self, table: Table, is_large: bool = False) -> str:
        (first, last), offset, draw = self.span(is_large), self.offset(table), self.chance.random()
        rows = self.between(table.id.name, first + offset, last + offset)
        if draw < 0.25:
            return self.insert(table, first, last, offset)
        if draw < 0.45:
            return f"delete from {self.name(table)} where {rows}"
        if draw < 0.55:
            return self.large_value(table)
        column = self.chance.choice([it for it in self.settable(table) if it.name != "sku"])
        # The large values are in the first rows.
        rows = rows if draw < 0.85 else self.between(table.id.name, 0, 9)
        value = self.value(column, f"({self.name(table)}.{table.id.name} % {IDS})")
        return f"update {self.name(table)} set {column.name} = {value} where {rows}"

    def insert(self, table: Table, first: int, last: int, offset: int = 0) -> str:
        columns = self.settable(table)
        names, values = ", ".join(it.name for it in columns), ", ".join(self.value(it, "i") for it in columns)
        # A table with no key gets rows that are equal.
        twice = "cross join (select 1 union all select 2) twice" if last - first < 5 else ""
        rows = f"select i + {offset}, {values} from tools.numbers {twice} where {self.between('i', first, last)}"
        return self.database.insert_new(f"{self.name(table)} ({table.id.name}, {names}) {rows}")

    def large_value(self, table: Table) -> str:
        """One that does not compress, so PostgreSQL stores it out of line."""
        texts = [it.name for it in self.settable(table) if it.family == "text"]
        change = f"{self.chance.choice(texts)} = '{self.chance.randbytes(3000).hex()}'" if texts else "n = n"
        return f"update {self.name(table)} set {change} where {table.id.name} = {self.chance.randrange(20)}"

    def change_key(self, table: Table) -> list[str]:
        old, new = (self.chance.randrange(self.chance.choice([20, IDS])) + self.offset(table) for _ in range(2))
        name, key = self.name(table), table.id.name
        return [f"delete from {name} where {key} = {new}", f"update {name} set {key} = {new} where {key} = {old}"]

    def samples(self, table: Table) -> list[str]:
        """Writes the sample of every type again, and updates the rows that another transaction wrote."""
        first, columns = 10 * self.chance.randrange(3), ", ".join(it.name for it in self.settable(table))
        return [
            f"update {table.name} set n = n + 1 where id < 10",
            f"delete from {table.name} where {self.between('id', first, first + 9)}",
            f"insert into {table.name} (id, {columns}) select id + {first}, {columns} from tools.samples",
        ]

    def value(self, column: Column, row: str) -> str:
        """An expression of the row's number that needs the column's whole width."""
        salt = self.chance.randrange(1000)
        if column.is_nullable and self.chance.random() < 0.05:
            return "null"
        number = f"(({row} * 7 + {salt}) % 1000)"
        if column.name == "customer_id":
            return f"({row} * 7 + {salt}) % {IDS}"
        if column.name == "cart_id":
            return f"(select min(carts.id) from carts where carts.id >= {salt} + {row} % 50)"
        match column.family:
            case "int":
                return number
            case "bigint":
                return f"{number} + {FAR}"
            case "decimal":
                digits, fraction = column.sizes
                return f"{number} + {10 ** (digits - fraction - 1)}.{'3' * fraction}"
            case "double":
                return f"{number} / 7.0"
            case "varchar":
                return f"rpad(concat('v', {number} % 5), {column.sizes[0]}, 'x')"
            case "text":
                return f"concat('{TEXT}', {number})"
            case "timestamp":
                return f"timestamp '2024-03-31 02:30:00.{salt:06}'"
            case "enum":
                return f"'{self.chance.choice(column.labels)}'"
        raise ValueError(f"no values for {column}")
