"""Rounds of kills while the application works. Each ends with a comparison, and every other begins with `--reset`.

A reset, a truncate or a second copy of a table would repair an earlier fault, so one comparison at the end is too few.
"""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

from application import Application
from comparison import differences
from database import IDS, Conflict, Database, Fault
from migrations import Migrations
from observer import Observer
from pipeline import Pipeline
from server import Server
from threads import Threads

KILLS_IN_A_ROUND = 10
# How many beats the application may be ahead of the copy.
LEAD = 100


class Trial:
    def __init__(
        self,
        binary: Path,
        folder: Path,
        server: Server,
        database: Database,
        migrations: Migrations,
        seed: int,
        timeout: float,
    ) -> None:
        self.server, self.database, self.timeout = server, database, timeout
        self.chance, self.tally = random.Random(seed), Counter[str]()
        self.application = Application(database, migrations, folder, seed, self.tally)
        self.pipeline, self.observer, self.threads = (
            Pipeline(binary, folder, database),
            Observer(self.tally, IDS),
            Threads(database),
        )
        # About how long a run takes to its first commit.
        self.startup_seconds = 1.5

    def run(self, kills: int, server_kills: int) -> None:
        steps = [self.kill_pipeline] * kills + [self.kill_server] * server_kills
        # The first kill is the pipeline's, so that it falls in the first copy.
        steps[1:] = self.chance.sample(steps[1:], len(steps[1:]))
        rounds = max(2, -(-len(steps) // KILLS_IN_A_ROUND))
        self.observer.start(self.threads)
        self.application.start(self.threads, lambda: self.observer.written - self.observer.copied > LEAD)
        try:
            self.start()
            for number in range(rounds):
                if number % 2:
                    self.reset()
                for step in steps[len(steps) * number // rounds : len(steps) * (number + 1) // rounds]:
                    step()
                while number == rounds - 1 and self.application.untried:
                    self.await_commit()
                self.compare()
                # A reset forgets the columns, so the sink would refuse a renamed key as another key.
                self.application.suspended = set() if number % 2 else {"rename_key"}
                self.application.resume()
            self.pipeline.stop(self.timeout)
            self.check_dead_letters()
        finally:
            self.pipeline.kill()
            self.threads.end()

    def start(self, *flags: str) -> None:
        self.pipeline.start("--workers", str(self.chance.randint(1, 4)), *flags)

    def wait(self, seconds: float, is_done: Callable[[], bool] = lambda: False) -> bool:
        """Whether it is done in time. It raises any fault that shows meanwhile."""
        deadline = time.monotonic() + seconds
        while True:
            self.pipeline.check()
            if self.threads.fault:
                raise self.threads.fault
            if (done := is_done()) or time.monotonic() > deadline:
                return done
            time.sleep(0.01)

    def await_(self, what: str, is_done: Callable[[], bool]) -> None:
        if not self.wait(self.timeout, is_done):
            self.check_dead_letters()
            it = self.observer
            seen = f"the source is at beat {it.written}, the copy at {it.copied} and the query at {it.audited}"
            raise Fault(f"waited {self.timeout:.0f} s for {what}; {seen}")

    def await_commit(self) -> None:
        before = self.observer.copied
        self.await_("a commit", lambda: self.observer.copied > before)

    def kill_pipeline(self) -> None:
        """Before the run's first commit, or soon after it."""
        began, before = time.monotonic(), self.observer.copied
        is_early, share = self.chance.random() < (0.5 if self.observer.is_whole else 0.7), self.chance.random()
        if is_early:
            self.wait(share * min(self.startup_seconds, 4))
            # On a slow machine, the first kills would otherwise all come before anything has happened.
            self.startup_seconds *= 1 if self.observer.is_whole else 1.3
        else:
            self.await_commit()
            self.startup_seconds = (self.startup_seconds + time.monotonic() - began) / 2
            self.wait(share * 0.5)
        self.pipeline.kill()
        self.tally["kills of the pipeline after the copy had moved on"] += self.observer.copied > before
        self.tally["kills of the pipeline"] += 1
        self.tally["kills of the pipeline before a snapshot was seen to be whole"] += not self.observer.is_whole
        self.start()

    def kill_server(self) -> None:
        """The pipeline must come back by itself."""
        self.await_commit()
        self.wait(self.chance.uniform(0, 1))
        # MySQL 9.6 can lose a table's own file when it is killed within `alter table`.
        with nullcontext() if self.database.has_transactional_ddl else self.application.migrating:
            self.pipeline.note("the server is killed")
            self.server.kill()
        self.tally["kills of the server"] += 1
        self.server.start()
        before = self.observer.written
        self.await_("a commit after the server's restart", lambda: self.observer.copied > before + 1)

    def reset(self) -> None:
        """Rows go while the pipeline is down. Half of the time its log goes too."""
        self.pipeline.kill()
        self.wait(0.5)
        if is_lost := self.chance.random() < 0.5:
            with closing(self.database.connect("shop")) as shop:
                self.database.lose_log(shop)
        self.observer.expect_snapshot()
        self.tally["resets after a lost log" if is_lost else "resets"] += 1
        self.start("--reset", "shop")
        # A kill before the reset is stored would leave the old position, which is no longer in the log.
        if is_lost:
            self.await_commit()

    def compare(self) -> None:
        """It leaves the application paused."""
        self.application.pause()
        self.pipeline.note("the application is paused")
        last = self.observer.written + 1
        self.await_(
            "the copy to catch up",
            lambda: self.observer.is_whole and min(self.observer.copied, self.observer.audited) > last,
        )
        self.check_dead_letters()
        # What the log does not tell is found by looking at the catalog, a little later.
        deadline = time.monotonic() + self.timeout / 3
        while found := self.differences():
            if time.monotonic() > deadline:
                self.check_dead_letters()
                raise Fault("the copy differs from the source\n  " + "\n  ".join(found))
            self.wait(0.5)
        self.tally["comparisons of all rows"] += 1

    def differences(self) -> list[str]:
        try:
            with closing(self.database.connect("shop")) as shop:
                return [*differences(self.database), *(f"{it} was left behind" for it in self.database.leftovers(shop))]
        except Conflict as conflict:
            return [f"the copy cannot be read: {conflict}"]

    def check_dead_letters(self) -> None:
        if letters := self.pipeline.dead_letters():
            raise Fault(f"there are {len(letters)} dead letters\n  " + "\n  ".join(it[:600] for it in letters[:3]))

    def account(self) -> str:
        """What led up to a fault."""
        # Lines that are indented are a backtrace's.
        log = [line[:400] for line in self.pipeline.log.read_text().splitlines() if not line.startswith(" ")][-20:]
        return (
            "\n  ".join(["The last migrations:", *self.application.recent])
            + "\n"
            + "\n  ".join(["The end of the pipeline's log:", *log])
        )
