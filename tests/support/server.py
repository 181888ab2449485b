"""The real `zonewise serve` as a process, on a directory of manifests."""

import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request

from tests.support.effort import THOROUGH
from tests.support.forking import Fork
from tests.support.objects import to_yaml

ZONEWISE = [sys.executable, "-m", "xds"]
_LISTENING = re.compile(r"xDS on (\S+), admin on (http://[^\s\"]+)")


def eventually(condition, timeout=30.0, message=None):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, message() if message else f"not within {timeout} s"
        time.sleep(0.02)
    return value


class Server:
    """A context manager. `address` and `admin` stay the same over `kill` and `start`."""

    # Whether a start may be a fork. In a thorough run no restart is, so it has another hash seed.
    forking = False

    def __init__(self, directory, *objects, flags=(), paths=None, limits=(), **popen):
        """`limits` are flags of prlimit. A `preexec_fn` would fork this process's gRPC threads."""
        self.directory = directory / "manifests"
        self.directory.mkdir(parents=True, exist_ok=True)
        self.address, self.admin = "127.0.0.1:0", "http://127.0.0.1:0"
        self._log = directory / "zonewise.log"
        self._flags = [*flags, *(f"--file={path}" for path in paths or [self.directory])]
        self._command = ["prlimit", *limits, *ZONEWISE] if limits else ZONEWISE
        self._popen = popen
        if objects:
            self.write(*objects)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        print(self.log[-5000:])  # shown when a test fails

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        ports = [f"--listen={self.address}", f"--admin={self.admin.removeprefix('http://')}"]
        with self._log.open("w") as log:
            arguments = ["serve", *ports, *map(str, self._flags)]
            if self.forking and self._command is ZONEWISE and not self._popen:
                self.process, self.forking = Fork(arguments, self._log), not THOROUGH
            else:
                command = [*self._command, *arguments]
                self.process = subprocess.Popen(command, stderr=log, **self._popen)

        def listening():
            assert self.process.poll() is None, self.log
            return _LISTENING.search(self.log)

        self.address, self.admin = eventually(listening, 90, lambda: self.log).groups()
        eventually(lambda: self.get("/readyz")[0] == 200, 90, lambda: self.log)
        return self

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(30)

    def write(self, *objects, file="objects.yaml"):
        """Replaces a file at one stroke. The server takes it in a moment later."""
        draft = self.directory.parent / "draft"
        draft.write_text(to_yaml(*objects))
        draft.replace(self.directory / file)

    def get(self, path):
        try:
            with urllib.request.urlopen(self.admin + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        from prometheus_client.parser import text_string_to_metric_families

        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
