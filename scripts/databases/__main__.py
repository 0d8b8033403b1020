"""Follows a whole database through random transactions, migrations and kills, and compares the copy with it.

    python3 scripts/databases --database postgres --seed 1 --kills 100 --server-kills 10

It starts a server of its own. The seed decides the statements, the order of the kills and the settings of each run, but
not how they interleave. A failure keeps its folder, with the server's data and every statement that was run.
"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from database import Fault
from migrations import Migrations
from mysql import MySql, MySqlMigrations
from postgres import Postgres, PostgresMigrations
from server import ROOT, Server
from trial import Trial

DATABASES = ["postgres", "postgres18", "mysql", "mysql84"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/tailrace")
    parser.add_argument("--database", choices=DATABASES, default="postgres", help="a server of scripts/servers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=100, help="of the pipeline")
    parser.add_argument("--server-kills", type=int, default=10)
    parser.add_argument("--only", nargs="*", metavar="MIGRATION", help="runs no other kinds, to narrow a failure down")
    parser.add_argument("--without", nargs="*", default=[], metavar="MIGRATION", help="leaves these kinds out")
    parser.add_argument("--timeout", type=float, default=90, help="how many seconds the copy may take to catch up")
    args = parser.parse_args()
    is_mysql = args.database.startswith("mysql")
    migrations: Migrations = MySqlMigrations(args.seed) if is_mysql else PostgresMigrations(args.seed)
    if unknown := {*(args.only or []), *args.without} - {*migrations.kinds}:
        parser.error(f"there is no migration {', '.join(unknown)}; there are {', '.join(migrations.kinds)}")
    migrations.keep({*(migrations.kinds if args.only is None else args.only)} - {*args.without})

    # The server is ended then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="tailrace-databases-"))
    # PostgreSQL runs as another user.
    folder.chmod(0o755)
    server = Server(args.database, folder)
    try:
        url = server.start()
        trial = Trial(
            args.binary.resolve(),
            folder,
            server,
            MySql(url) if is_mysql else Postgres(url),
            migrations,
            args.seed,
            args.timeout,
        )
        try:
            trial.run(args.kills, args.server_kills)
        except Fault as fault:
            print(
                trial.account(),
                f"\nseed {args.seed} failed: {fault}\n",
                f"{folder} has the pipeline, its log and the statements.",
                f"Its server starts with: SERVERS_INSTANCE={folder} scripts/servers start {args.database}",
                sep="\n",
            )
            return 1
    finally:
        server.kill()
    server.clean()
    shutil.rmtree(folder)
    print(*(f"{count:7} {what}" for what, count in sorted(trial.tally.items())), sep="\n")
    print(f"seed {args.seed} passed: the copy equals the source")
    return 0


if __name__ == "__main__":
    sys.exit(main())
