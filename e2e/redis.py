"""Real Redis servers, and Redis's own client."""

import subprocess

from e2e.api import TOOLS, eventually

PORT = 6379


class Redis:
    """A context manager. It knows its own name under the key `name`."""

    def __init__(self, name, zone, address):
        self.name, self.zone, self.address = name, zone, address

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [TOOLS / "bin/redis-server", "--bind", self.address, "--save", ""]
        command += ["--protected-mode", "no"]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: ask(self.address, "SET", "name", self.name) == "OK", "Redis to start")

    def kill(self):
        self._process.kill()
        self._process.wait()


def ask(address, *command):
    """Over a new connection. The answer, or the client's error."""
    client = [TOOLS / "bin/redis-cli", "-h", address, *command]
    done = subprocess.run(client, capture_output=True, text=True, timeout=60)
    return (done.stdout + done.stderr).strip()


class Session:
    """One client that keeps its connection, as a pool does, and opens another if that is closed."""

    def __init__(self, address):
        self._process = subprocess.Popen(
            [TOOLS / "bin/redis-cli", "-h", address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def ask(self, command):
        print(command, file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip()
