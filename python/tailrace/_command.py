"""Running the `tailrace` command, which does all the work."""

import contextlib
import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO

_KEPT_LINES = 200
_WATCH = 'read -r _; kill -s TERM "$0"'


class TailraceError(Exception):
    """A pipeline or a query did not succeed. The message is the command's."""


class PipelineError(TailraceError):
    """The pipeline or the query is wrong, or does not fit its state. Nothing was written."""


class RunError(TailraceError):
    """A run or a test failed. The next run resumes from the last commit."""


class TailraceWarning(UserWarning):
    """A query gave a result, but has something to say, such as which rows failed and are missing from it."""


@functools.cache
def binary() -> str:
    """The command that was installed with this package, or else the one on the `PATH`."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("tailrace") or []:
            if file.name == "tailrace" and os.path.isfile(path := str(file.locate())):
                return os.path.normpath(path)
    if found := shutil.which("tailrace"):
        return found
    raise TailraceError("the command `tailrace` is missing: install this package again")


def environment() -> dict[str, str]:
    """The caller's, in which this interpreter's environment is the active one."""
    variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    if sys.prefix != sys.base_prefix:
        variables["VIRTUAL_ENV"] = sys.prefix
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    return variables


def execute(arguments: Sequence[str], *, stdout: IO[bytes] | None = None, echoes: bool = False) -> str:
    """Runs the command to its end, and gives the last of its log. With `echoes`, the log also goes to `sys.stderr`.

    An interrupt asks the command to stop, and is raised once that has committed. A second one ends it at once.
    """
    log: deque[str] = deque(maxlen=_KEPT_LINES)
    interrupt: BaseException | None = None
    # In a session of its own it gets each Ctrl-C once, from here, and not from the terminal too.
    with (
        subprocess.Popen([binary(), *arguments], env=environment(), stdout=stdout, stderr=subprocess.PIPE,
                         encoding="utf-8", errors="replace", start_new_session=True) as process,
        _watched(process.pid),
    ):
        while process.returncode is None:
            try:
                for line in process.stderr or ():
                    log.append(line)
                    if echoes:
                        sys.stderr.write(line)
                process.wait()
            except BaseException as error:  # noqa: BLE001 - it is raised once the command has ended
                interrupt, echoes = interrupt or error, echoes and not isinstance(error, Exception)
                process.terminate()
    if interrupt:
        raise interrupt
    if process.returncode:
        first = max((index for index, line in enumerate(log) if line.startswith("error")), default=0)
        message = "".join(list(log)[first:]).strip().removeprefix("error: ")
        if process.returncode < 0:
            message = f"tailrace was ended by signal {-process.returncode}\n{message}".strip()
        raise PipelineError(message) if process.returncode == 2 else RunError(message)
    return "".join(log).strip()


@contextlib.contextmanager
def _watched(pid: int) -> Iterator[None]:
    """Has a process stopped if this one is killed, which closes the pipe that the watcher reads."""
    with subprocess.Popen(["/bin/sh", "-c", _WATCH, str(pid)], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL, start_new_session=True) as watcher:
        yield
        watcher.kill()
