"""Starts `zonewise` as a fork of a process that has already imported it.

Imports take most of a start, and the tests start over a hundred servers.
"""

import multiprocessing
import os
import subprocess
import sys
from unittest.mock import patch

from tests.support.effort import SHORT_TIMERS, THOROUGH

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded", "pytest", __name__])


class Fork:
    """As much of `subprocess.Popen` as tests use."""

    def __init__(self, arguments, log):
        self._process = _CONTEXT.Process(
            target=_run, args=(arguments, log, dict(os.environ)), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("zonewise", timeout)
        return self.poll()


def _run(arguments, log, environment):
    from xds.cli import main

    os.dup2(os.open(log, os.O_WRONLY), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(environment)
    for name, seconds in () if THOROUGH else SHORT_TIMERS.items():
        patch(name, seconds).start()
    sys.argv[1:] = arguments
    main()
