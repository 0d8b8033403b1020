"""Threads that each repeat one step in a session, and connect again when the server has been killed."""

import threading
import traceback
from collections.abc import Callable

from database import Conflict, Database, Fault, Session, Unavailable


class Threads:
    def __init__(self, database: Database) -> None:
        self.database, self.ended = database, threading.Event()
        self.threads: list[threading.Thread] = []
        self.fault: Fault | None = None

    def repeat(self, name: str, step: Callable[[Session], None], pause: float) -> None:
        self.threads.append(threading.Thread(target=self.run, args=(name, step, pause), daemon=True))
        self.threads[-1].start()

    def run(self, name: str, step: Callable[[Session], None], pause: float) -> None:
        session = None
        while not self.ended.wait(pause):
            try:
                session = session or self.database.connect(name)
                step(session)
            except Conflict:
                continue
            except Unavailable:
                session = None
            except Exception as error:  # noqa: BLE001
                self.fault = self.fault or (error if isinstance(error, Fault) else Fault(traceback.format_exc()))
                break
        if session:
            session.close()

    def end(self) -> None:
        self.ended.set()
        for thread in self.threads:
            thread.join()
