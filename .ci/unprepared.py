"""A pytest plugin that keeps psycopg from preparing the acceptance checks' queries.

It prepares a query at its sixth run. One that polls a table with `select *` then fails once the sink has altered that table,
with "cached plan must not change result type".
"""

from functools import partial

import psycopg
import pytest


@pytest.fixture(autouse=True)
def unprepared(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(psycopg, "connect", partial(psycopg.connect, prepare_threshold=None))
