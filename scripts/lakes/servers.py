"""Instances of the servers of scripts/servers, and the libraries that it installs."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = ROOT / "scripts/servers"


def installed(name: str) -> Path:
    subprocess.run([SCRIPT, "install", name], check=True)
    return Path(os.environ.get("SERVERS_DIR") or ROOT / "target/servers").resolve() / name / "home"


@contextmanager
def server(name: str, folder: Path, **variables: str) -> Iterator[dict[str, str]]:
    """Gives its variables. Its data stays in the folder."""
    environment = {**os.environ, **variables, "SERVERS_INSTANCE": str(folder / "servers")}
    try:
        printed = subprocess.check_output([SCRIPT, "start", name], env=environment, text=True)
        yield dict(re.findall(r"export (\w+)='(.*)'", printed))
    finally:
        subprocess.run([SCRIPT, "kill", name], env=environment, check=True)
