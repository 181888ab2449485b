"""The program of a client pod. It calls a URL for ten minutes, and prints a tally each second."""

import json
import signal
import sys
import time
from contextlib import closing

from xds.demo.traffic import Caller, Traffic

SECONDS = 600


def call(url):
    with closing(Caller(url)) as caller:
        return caller.send()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    url = sys.argv[1]
    # A proxy that stops can fail those who keep a connection, and those who open a new one.
    kept, fresh = Traffic(url, rate=20, seconds=SECONDS), []
    for _ in range(SECONDS):
        for _ in range(10):
            fresh.append(call(url))
            time.sleep(0.1)
        answers = kept.answers + fresh
        failures = [f"{answer.status} {answer.body}" for answer in answers if not answer.ok]
        print(json.dumps({"answers": len(answers), "failures": failures[:10]}), flush=True)
