"""What the tests' children share: both protocols, written from their descriptions."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

backlog: list[Any] = []


def first_time(key: object) -> bool:
    """Holds across restarts."""
    is_first = not os.path.exists(f"seen-{key}")
    open(f"seen-{key}", "w").close()
    return is_first


def note(name: str, text: object) -> None:
    with open(name, "a") as file:
        file.write(f"{text}\n")


def hang() -> None:
    time.sleep(600)


def numbers() -> Iterator[int]:
    return (json.loads(line)["n"] for line in sys.stdin)


def answer(*values: object) -> None:
    print(json.dumps([{"n": value} for value in values]), flush=True)


def receive() -> Any:
    text = ""
    while (line := sys.stdin.readline()) != "end\n":
        text += line or sys.exit(2)
    return json.loads(text)


def send(command: str, **fields: object) -> None:
    print(json.dumps({"command": command, **fields}), "end", sep="\n", flush=True)


def emit(*values: object, **fields: object) -> None:
    send("emit", tuple=values, need_task_ids=False, **fields)


def task_ids() -> Any:
    while not isinstance(message := receive(), list):
        backlog.append(message)
    return message


def greet() -> Any:
    setup = receive()
    open(os.path.join(setup["pidDir"], str(os.getpid())), "w").close()
    print(json.dumps({"pid": os.getpid()}), "end", sep="\n", flush=True)
    return setup


def messages() -> Iterator[Any]:
    while True:
        yield backlog.pop(0) if backlog else receive()


def tuples(on_tick: Callable[[], None] = lambda: None) -> Iterator[tuple[str, int]]:
    for message in messages():
        if message["stream"] == "__heartbeat":
            send("sync")
        elif message["stream"] == "__tick":
            on_tick()
            send("ack", id=message["id"])
        else:
            yield message["id"], message["tuple"][0]


def commands() -> Iterator[tuple[str, Any]]:
    for message in messages():
        yield message["command"], message.get("id")
        send("sync")
