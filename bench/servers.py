"""A benchmark's own instance of a server of scripts/servers."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/servers"


@contextmanager
def server(name: str, folder: Path) -> Iterator[dict[str, str]]:
    """Runs it on free ports with its data in `folder`, and gives its variables."""
    environment = {**os.environ, "SERVERS_INSTANCE": str(folder)}
    try:
        printed = subprocess.check_output([str(SCRIPT), "start", name], env=environment, text=True)
        yield dict(re.findall(r"export (\w+)='(.*)'", printed))
    finally:
        subprocess.run([str(SCRIPT), "clean", name], env=environment, check=True)


def home(name: str) -> Path:
    """Installs it, and gives the folder that it is in."""
    subprocess.run([str(SCRIPT), "install", name], check=True)
    return Path(os.environ.get("SERVERS_DIR") or SCRIPT.parent.parent / "target/servers", name, "home").resolve()
