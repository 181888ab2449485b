"""Child processes that log to a file and always end."""

import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")


class Failure(Exception):
    """Something did not start, or did not happen in time."""


class Process:
    def __init__(
        self, name: str, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self._log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
        """Gives up at once if the process ends."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            ended = self.process.poll() is not None
            if ended or time.monotonic() > deadline:
                how = "ended" if ended else f"took over {timeout:g} s"
                raise Failure(f"{self.name} {how}, waiting for {what}:\n{self.log()[-3000:]}")
            time.sleep(0.03)
        return result


def free_ports(count: int) -> list[int]:
    """Each is left in TIME_WAIT, so that for a minute only a listener that names it gets it."""
    ports = []
    for _ in range(count):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            ports.append(listener.getsockname()[1])
            with socket.create_connection(listener.getsockname()):
                listener.accept()[0].close()
    return ports


def fetch(address: str, path: str, method: str = "GET") -> str | None:
    """The body of a 200 answer. Unlike urllib, it ignores any proxy set in the environment."""
    connection = HTTPConnection(address, timeout=30)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else None
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()
