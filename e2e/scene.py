"""One route of the scenarios' Gateway, under steady traffic from every node's Envoy."""

import time
from collections import Counter
from contextlib import contextmanager

from e2e.api import eventually
from e2e.cluster import ZONES
from e2e.manifests import create, path
from tests.support.traffic import Traffic, wait_for_answer
from xds.kube.core import SERVICE_NAME_LABEL


class Scene:
    """Pods go by short names that start with their node's: a1, a1-new. Leaving it checks that no
    request failed."""

    def __init__(self, cluster, name, rate=80):
        self._rate = rate
        self.name = name
        self.traffic = {}
        self._cluster = cluster
        self._excused = {}  # by node: from when until when requests had to fail

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for traffic in self.traffic.values():
            traffic.stop()
        for node, traffic in self.traffic.items() if failure is None else ():
            start, end = self._excused.get(node, (0, 0))
            failed = [answer for answer in traffic.failures if not start <= answer.sent <= end]
            assert not failed, f"{len(failed)} of {len(traffic.answers)} failed at {node}"

    def create(self, *objects):
        create(self._cluster.api, *objects)

    def patch(self, kind, **fields):
        self._cluster.api.patch(path(kind, self.name), fields)

    def delete(self, kind):
        self._cluster.api.delete(path(kind, self.name))

    def start(self, *pods, app=None):
        """Returns once their Service lists them, which can be a second after they are ready."""
        app, nodes = app or self.name, {self._full(pod): pod[:2] for pod in pods}
        self._cluster.start_pods(app, nodes)
        eventually(lambda: self._listed(app) >= nodes.keys(), "the controller to list the pods")

    def set_ready(self, ready, *pods):
        self._cluster.set_ready(ready, *map(self._full, pods))

    def stop(self, *pods):
        self._cluster.delete_pods(*map(self._full, pods))

    def send_traffic(self):
        for node in ZONES:
            url = self._cluster.url(node, f"/{self.name}")
            wait_for_answer(url, lambda answer: answer.pod.startswith(self.name))
            self.traffic[node] = Traffic(url, rate=self._rate)

    def expect(self, **pods_by_node):
        """Waits until each node's requests are answered by all of these pods, and no other."""
        self.until(
            lambda seen: all(seen[n].keys() == set(p.split()) for n, p in pods_by_node.items()),
            f"answers from {pods_by_node}",
        )

    def until(self, condition, what, count=40, timeout=60):
        """The condition gets, for each node, who answered its next `count` or more requests."""
        deadline = time.monotonic() + timeout
        while not condition(seen := self.sample(count)):
            assert time.monotonic() < deadline, f"wanted {what}, and still see {seen}"
        return seen

    def sample(self, count):
        starts = {node: len(traffic.answers) for node, traffic in self.traffic.items()}
        deadline = time.monotonic() + 60
        while any(len(self.traffic[node].answers) < at + count for node, at in starts.items()):
            assert time.monotonic() < deadline, "the traffic has stopped"
            time.sleep(0.02)
        return {node: self.answered(node, at) for node, at in starts.items()}

    def answered(self, node, since=0):
        """Counts by pod; a failure counts under its status."""
        answers = self.traffic[node].answers[since:]
        prefix = f"{self.name}-"
        return Counter(a.pod.removeprefix(prefix) if a.ok else str(a.status) for a in answers)

    @contextmanager
    def failing(self, node):
        """For as long as the policy leaves this node's Envoy nowhere to send a request."""
        start = time.monotonic()
        yield
        self._excused[node] = (start, time.monotonic())

    def _listed(self, app):
        query = f"?labelSelector={SERVICE_NAME_LABEL}={app}"
        slices = self._cluster.api.get(path("EndpointSlice") + query)["items"]
        endpoints = (e for each in slices for e in each["endpoints"] or ())
        return {e["targetRef"]["name"] for e in endpoints if e["conditions"].get("ready")}

    def _full(self, pod):
        return f"{self.name}-{pod}"
