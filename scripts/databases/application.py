"""The threads that use the source database: two that write, and one that migrates."""

import random
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from database import Conflict, Database, Session
from migrations import Inapplicable, Migrations
from threads import Threads
from transactions import Transactions

WRITERS = 2


class Application:
    def __init__(
        self, database: Database, migrations: Migrations, folder: Path, seed: int, tally: Counter[str]
    ) -> None:
        self.database, self.migrations, self.seed, self.tally = database, migrations, seed, tally
        self.log, self.order = folder / "statements.sql", migrations.order()
        self.recent, self.untried = deque[str](maxlen=12), set(migrations.kinds)
        self.is_paused, self.turns = False, [threading.Lock() for _ in range(WRITERS + 1)]
        self.migrating, self.suspended = threading.Lock(), set[str]()
        database.create()
        session = database.connect("shop")
        self.tables = database.tables(session)
        for statement in self.transactions("first").first_rows(self.tables):
            session.run(statement)
        session.close()

    def transactions(self, name: str) -> Transactions:
        return Transactions(self.database, random.Random(f"{name} {self.seed}"))

    def start(self, threads: Threads, is_far_ahead: Callable[[], bool]) -> None:
        """It waits while it `is_far_ahead` of the copy, so that a slow machine still comes to an end."""

        def add(number: int, step: Callable[[Session, Transactions], None], pause: float) -> None:
            transactions = self.transactions(f"thread {number}")

            def turn(session: Session) -> None:
                with self.turns[number]:
                    if not self.is_paused and not is_far_ahead():
                        step(session, transactions)

            threads.repeat("shop", turn, pause)

        for number in range(WRITERS):
            add(number, self.write, 0.08)
        add(WRITERS, self.migrate_and_write, 2.5)

    def pause(self) -> None:
        """Returns once no transaction is open."""
        self.is_paused = True
        for turn in self.turns:
            with turn:
                pass

    def resume(self) -> None:
        self.is_paused = False

    def write(self, session: Session, transactions: Transactions) -> None:
        self.run(session, *transactions.one(self.tables))

    def migrate_and_write(self, session: Session, transactions: Transactions) -> None:
        """Migrations come in bursts, since a pipeline that is planned again for each would do little else."""
        for _ in range(transactions.chance.randint(1, 6)):
            self.migrate(session, transactions)
            self.write(session, transactions)

    def migrate(self, session: Session, transactions: Transactions) -> None:
        if (kind := next(self.order, None)) is None:
            return
        self.untried.discard(kind)
        if kind in self.suspended:
            return
        self.tables = self.database.tables(session)
        try:
            statements = self.migrations.statements(kind, self.tables)
        except Inapplicable:
            return
        named = [it for it in transactions.writable(self.tables) if re.search(rf"\b{it.name}\b", statements[0])]
        # A table is often written just before and just after it is altered, in PostgreSQL in the same transaction.
        written = [it.name for it in named if transactions.chance.random() < 0.5]

        def transaction() -> Iterator[str]:
            yield "begin"
            yield from (transactions.change(self.tables[name]) for name in written)
            yield from statements
            tables = self.database.tables(session)
            yield from (transactions.change(tables[name]) for name in written if name in tables)
            yield "commit"

        self.recent.append(f"{time.strftime('%T', time.gmtime())} {kind}: {'; '.join(statements)}")
        with self.migrating:
            if not self.run(session, f"migrations: {kind}", transaction()):
                self.recent[-1] += " (it lost a conflict)"
        self.tables = self.database.tables(session)

    def run(self, session: Session, kind: str, statements: Iterable[str]) -> bool:
        """Whether all ran."""
        outcome, sent = "transactions that a kill cut off", []
        try:
            for statement in statements:
                sent.append(statement)
                session.run(statement)
            outcome = kind
        except Conflict as conflict:
            outcome = f"transactions that lost a conflict: {conflict}"
            session.run("rollback")
        finally:
            self.tally[outcome] += 1
            with self.log.open("a") as log:
                log.write(
                    f"-- {time.strftime('%T', time.gmtime())} {outcome}\n" + "".join(f"{it[:600]};\n" for it in sent)
                )
        return outcome == kind
