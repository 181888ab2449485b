"""Stands in for a load balancer and its clients, in front of a Service."""

import threading
import time
from collections import deque

from tests.support.traffic import send

_LAG = 0.5  # seconds by which it learns late of a change
_PAUSE = 0.05


class Balancer:
    """A context manager, which sends requests to each of the Service's ready pods in turn."""

    def __init__(self, api, namespace, service):
        self.failures = []
        self._api = api
        self._slices = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        self._slices += f"?labelSelector=kubernetes.io/service-name={service}"
        self._answered = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(60)

    def zones(self):
        """Those whose pods answered in the last round."""
        return self._answered

    def _run(self):
        known = deque()
        while not self._stop.wait(_PAUSE):
            listed = (e for each in self._api.get(self._slices)["items"] for e in each["endpoints"])
            known.append((time.monotonic(), [e for e in listed if e["conditions"]["ready"]]))
            while known[0][0] < known[-1][0] - _LAG:
                known.popleft()
            answers = [(e["zone"], send(f"http://{e['addresses'][0]}/")) for e in known[0][1]]
            self.failures += [answer for _, answer in answers if not answer.ok]
            self._answered = {zone for zone, answer in answers if answer.ok}
