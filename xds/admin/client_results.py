"""What the clients of an upstream are getting, and the likely cause if their requests fail."""

from collections import defaultdict
from collections.abc import Iterator

from xds.admin.running import Running
from xds.explain.explanation_model import ClientResults
from xds.explain.subjects import Subject
from xds.graph.view import View
from xds.model.backend import Backend, BackendName
from xds.model.traffic import Load
from xds.translate.backends.endpoints import get_service, slices_of
from xds.translate.backends.pools import pool_of
from xds.translate.clusters.served import split_by_cluster

_FAILING = 0.05  # of a backend's tries; below it no cause is looked for


def client_results(running: Running, subject: Subject) -> ClientResults:
    view, upstream, gateway = running.graph, subject.upstream, subject.gateway
    by_backend: dict[BackendName, Load] = defaultdict(Load)
    for member in split_by_cluster(view, upstream, gateway):
        for line, load in running.demand.loads(member.name).items():
            if gateway in (None, line.gateway):
                by_backend[line.flow.backend] += load
    total = sum(by_backend.values(), Load())
    tries = total.successes + total.errors
    causes = (
        cause
        for backend in view.derive(pool_of, upstream, gateway).backends
        for cause in _causes(view, backend, by_backend[backend.name])
    )
    return ClientResults(
        requests_per_second=round(max(tries, total.requests), 1),
        failing=round(total.errors / tries, 3) if tries > 1e-3 else 0,
        milliseconds=round(total.milliseconds / total.timed, 1) if total.timed > 1e-3 else None,
        causes=tuple(causes),
    )


def _causes(view: View, backend: Backend, load: Load) -> Iterator[str]:
    name = backend.name
    if not backend.endpoints:
        if get_service(view, name.ref) and any(x.endpoints for x in slices_of(view, name.ref)):
            yield f"{name} has pods, but none has a container port that its targetPort names"
    elif load.errors > max(1e-3, _FAILING * (load.errors + load.successes)):
        ports = ", ".join(sorted({str(each.port) for each in backend.endpoints}))
        if load.requests < 1e-3:
            yield (
                f"no endpoint of {name} accepts a connection on port {ports}. Check that its"
                " targetPort is the port that the pods listen on, and then NetworkPolicies and TLS"
            )
        elif load.timed + load.successes < 1e-3:
            yield (
                f"the endpoints of {name} accept connections on port {ports}, but give no answer."
                " Check its appProtocol, whether they expect TLS, and the route's timeouts"
            )
        else:
            yield f"endpoints of {name} answer 5xx, or some cannot be reached"
