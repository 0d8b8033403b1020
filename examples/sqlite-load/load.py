"""Upserts the JSON lines of standard input into a SQLite database, in one transaction."""

import json
import sqlite3
import sys
from pathlib import Path

path = Path(sys.argv[1])
path.parent.mkdir(exist_ok=True)
with sqlite3.connect(path) as database:
    database.execute("create table if not exists orders (id integer primary key, status text)")
    database.executemany("insert or replace into orders values (:id, :status)", map(json.loads, sys.stdin))
