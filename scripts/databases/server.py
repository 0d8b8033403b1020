"""An instance of a server of scripts/servers that may be killed."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Server:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder

    def command(self, verb: str) -> str:
        environment = {**os.environ, "SERVERS_INSTANCE": str(self.folder)}
        return subprocess.check_output([str(ROOT / "scripts/servers"), verb, self.name], env=environment, text=True)

    def start(self) -> str:
        """Gives its URL, which stays the same after a kill."""
        return str(re.findall(r"export \w+_URL='(.*)'", self.command("start"))[0])

    def kill(self) -> None:
        self.command("kill")

    def clean(self) -> None:
        self.command("clean")
