"""What the clients of an upstream are getting, and the likely cause if their requests fail."""

import time
from collections import defaultdict
from collections.abc import Iterator

from xds.admin.running import Running
from xds.explain.explanation_model import ClientResults
from xds.graph.view import View
from xds.model.backend import Backend, BackendName
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.model.traffic import Load
from xds.model.upstream import Upstream
from xds.monitor.issues import client_issues
from xds.monitor.pacing import paced
from xds.monitor.path_load import FAILING_SHARE, Outcome, logged_outcome, outcome_of
from xds.translate.backends.endpoints import get_service, slices_of
from xds.translate.backends.pools import pool_of
from xds.translate.clusters.served import split_by_cluster


async def failing_backends(running: Running) -> list[Problem]:
    """A warning for each backend whose clients' requests fail now, with the likeliest cause."""
    await running.monitor.catch_up()
    problems = []
    async for key in paced(list(running.clients.doubtful())):
        if report := running.monitor.reports.get(key):
            got = client_results(running, report.upstream, report.gateway)
            if got.failing >= FAILING_SHARE and got.causes:
                cause = f"{got.failing:.0%} of its requests fail now: {got.causes[0]}"
                subject = report.upstream.primary.ref
                problems.append(Problem(cause, subject, severity=Severity.WARNING))
    return problems


def client_results(running: Running, upstream: Upstream, gateway: Ref | None) -> ClientResults:
    view = running.graph
    by_backend: dict[BackendName, Load] = defaultdict(Load)
    for member in split_by_cluster(view, upstream, gateway):
        for line, load in running.demand.loads(member.name).items():
            if gateway in (None, line.gateway):
                by_backend[line.flow.backend] += load
    logged = running.clients.of((upstream.name, gateway), time.monotonic())
    successes = running.clients.successes((upstream.name, gateway))
    outcomes = [logged_outcome(got, successes.get(zone, 0)) for zone, got in logged.items()]
    # Hand-written clusters and gRPC clients send load reports, but no access logs.
    outcome = sum(outcomes, Outcome()) if logged else outcome_of(list(by_backend.values()))
    causes = [
        cause
        for backend in view.derive(pool_of, upstream, gateway).backends
        for cause in _causes(view, backend, by_backend[backend.name])
    ]
    causes += (issue.reason for issue in client_issues(logged, successes))
    return ClientResults(
        requests_per_second=round(outcome.rate, 2),
        failing=round(outcome.failed or 0, 3),
        milliseconds=None if outcome.latency is None else round(outcome.latency, 1),
        causes=tuple(causes),
    )


def _causes(view: View, backend: Backend, load: Load) -> Iterator[str]:
    """The mistakes in a Service that would explain what its load reports show."""
    name = backend.name
    if not backend.endpoints:
        if get_service(view, name.ref) and any(x.endpoints for x in slices_of(view, name.ref)):
            yield f"{name} has pods, but none has a container port that its targetPort names"
    elif load.errors > max(1e-3, FAILING_SHARE * (load.errors + load.successes)):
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
