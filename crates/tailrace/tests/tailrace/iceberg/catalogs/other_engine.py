"""pyiceberg as another engine. It takes a table's options as JSON, as tailrace names them, and then a command."""

import json
import sys
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import StaticTable, Table

options: dict[str, Any] = json.loads(sys.argv[1])
storage = {f"s3.{name.replace('_', '-')}": value for name, value in options.get("s3", {}).items()}
storage["s3.region"] = "us-east-1"


def catalog() -> Catalog:
    if options["catalog"]["type"] == "rest":
        return RestCatalog("tests", uri=options["catalog"]["url"], **storage)

    from hive_metastore.ThriftHiveMetastore import Client  # type: ignore[import-untyped]
    from hive_metastore.ttypes import GetTableRequest  # type: ignore[import-untyped]

    # Hive 4.0.1 has dropped the call that pyiceberg makes.
    Client.get_table = lambda self, dbname, tbl_name: self.get_table_req(GetTableRequest(dbname, tbl_name)).table
    waits = {"lock-check-min-wait-time": "0.02", "lock-check-max-wait-time": "0.1", "lock-check-retries": "600"}
    return HiveCatalog("tests", uri=options["catalog"]["url"], **waits, **storage)


def table() -> Table:
    if "path" in options:
        return StaticTable.from_metadata(options["path"], storage)
    return catalog().load_table(options["table"])


def append(number: int) -> None:
    while True:
        try:
            return table().append(pa.table({"n": [number]}))
        except CommitFailedException:
            continue


def hold_lock() -> None:
    """Takes the metastore's lock until its input ends, and fails if it has lost the lock by then."""
    from hive_metastore.ttypes import CheckLockRequest, UnlockRequest

    hive = catalog()
    assert isinstance(hive, HiveCatalog)
    request = hive._create_lock_request(*options["table"].split("."))
    request.user = "analyst"
    with hive._client as client:
        lock = client.lock(request)
        print("locked", flush=True)
        sys.stdin.read()
        client.check_lock(CheckLockRequest(lock.lockid))
        client.unlock(UnlockRequest(lock.lockid))


match sys.argv[2:]:
    case ["read"]:
        print(sorted(table().scan(selected_fields=("n",)).to_arrow()["n"].to_pylist()))
    case ["create"]:
        catalog().create_namespace_if_not_exists(options["table"].rpartition(".")[0])
        catalog().create_table(options["table"], pa.schema([("n", pa.int64())]))
    case ["append", first, end]:
        for number in range(int(first), int(end)):
            append(number)
    case ["expire"]:
        current = table()
        old = [snapshot.snapshot_id for snapshot in current.snapshots() if snapshot != current.current_snapshot()]
        current.maintenance.expire_snapshots().by_ids(old).commit()
    case ["lock"]:
        hold_lock()
    case _:
        sys.exit(f"no such command: {sys.argv[2:]}")
