"""Looks at the copy all the time: how far it has come, and whether it ever shows part of a transaction.

The source's table `beats` has a counter that rises 20 times a second, so its value in the copy says how new that is.
"""

import threading
from collections import Counter

from database import Fault, Session
from threads import Threads

BALANCE = """select (select sum(cents) from checking) + (select sum(cents) from savings),
    (select count(*) from checking), (select count(*) from savings)"""


class Observer:
    def __init__(self, tally: Counter[str], accounts: int) -> None:
        self.tally, self.accounts, self.lock = tally, accounts, threading.Lock()
        # The counter in the source, in the copy and in the result of the query `audit`.
        self.written = self.copied = self.audited = 0
        self.snapshot_began = 0
        self.snapshot_ended: int | None = None

    def start(self, threads: Threads) -> None:
        threads.repeat("shop", self.beat, 0.05)
        threads.repeat("copy", self.look_at_copy, 0.05)
        threads.repeat("copy", self.look_at_audit, 0.1)

    def expect_snapshot(self) -> None:
        """A plain copy shows a snapshot's rows as they come, so it is not judged until it is whole again."""
        with self.lock:
            self.snapshot_began, self.snapshot_ended = self.written + 1, None

    @property
    def is_whole(self) -> bool:
        return self.snapshot_ended is not None and self.copied > self.snapshot_ended

    def beat(self, shop: Session) -> None:
        shop.run(f"update beats set beat = {self.written + 1}")
        self.written += 1

    def look_at_copy(self, copy: Session) -> None:
        was_whole, earlier = self.is_whole, self.copied
        self.copied = copy.number("select beat from beats") or 0
        if was_whole:
            found = copy.run(BALANCE)[0]
            # A look that overlaps `expect_snapshot` may have seen the new snapshot.
            if self.snapshot_ended is not None:
                self.tally["looks at the copy's balance"] += 1
                if found != ("0", str(self.accounts), str(self.accounts)):
                    raise Fault(
                        f"the copy shows part of a transaction: its balance and its two counts of accounts are {found}"
                    )
                if self.copied < earlier:
                    raise Fault(f"the copy went back from beat {earlier} to {self.copied}")

    def look_at_audit(self, copy: Session) -> None:
        """A query shows nothing of a snapshot until that is whole, so it is always judged."""
        for cents, count, beat in copy.run("select cents, n, beat from audit where n > 0"):
            self.tally["looks at the query's balance"] += 1
            if (cents, count) != ("0", str(2 * self.accounts + 1)):
                raise Fault(f"the query `audit` shows a result that never was: a balance of {cents} in {count} rows")
            self.audited = int(beat or 0)
        with self.lock:
            if self.snapshot_ended is None and self.audited > self.snapshot_began:
                self.snapshot_ended = self.written + 1
