"""Reads a cluster once, with whatever rights the caller has."""

import asyncio
from pathlib import Path

from tenacity import stop_after_attempt

from xds.graph.view import Change
from xds.kube.core import EndpointSlice, Service
from xds.kube.decode.damage import GUARD_KINDS
from xds.model.problem import GUARDS_UNREAD, Problem, Severity
from xds.sources.kubernetes.client import Client
from xds.sources.kubernetes.errors import ApiError, ClusterError
from xds.sources.kubernetes.mirror import Mirror
from xds.sources.kubernetes.query import Query, queries
from xds.sources.kubernetes.retry import retrying
from xds.sources.kubernetes.schemas import resolve_doubts
from xds.sources.kubernetes.scope import Scope

_ATTEMPTS = 3


def read_cluster(kubeconfig: Path | None, scope: Scope) -> tuple[list[Change], list[Problem]]:
    """Lists every kind once, and returns the objects and their problems.

    Raises ClusterError without Services or slices. Any other forbidden kind is a problem.
    """
    return asyncio.run(_read(kubeconfig, scope))


async def _read(kubeconfig: Path | None, scope: Scope) -> tuple[list[Change], list[Problem]]:
    changes: list[Change] = []
    async with Client(kubeconfig) as client:
        results = await asyncio.gather(
            *(_list(client, query, changes) for query in queries(scope)), return_exceptions=True
        )
        problems: list[Problem] = []
        for result in results:
            if isinstance(result, BaseException):
                raise result
            problems += result
    return changes, problems


async def _list(client: Client, query: Query, changes: list[Change]) -> list[Problem]:
    async def attempt() -> Mirror:
        mirror = Mirror(query.kind, changes.extend, with_defects=True)
        version, _ = await query.list(client, mirror.put)
        await resolve_doubts(client, query.kind.KIND, mirror, version)
        return mirror

    try:
        mirror: Mirror = await retrying(refusals=False, stop=stop_after_attempt(_ATTEMPTS))(attempt)
    except ApiError as error:
        if error.status == 404 and query.optional:
            return []
        if error.status != 403:
            raise
        if query.kind in (Service, EndpointSlice):
            hint = "" if query.namespace else ". With rights in some namespaces, pass --namespace"
            raise ClusterError(f"{error}{hint}") from error
        if query.kind in GUARD_KINDS:
            cause = f"no permission to list {query.resource('')}, which may guard routes"
            return [Problem(cause, reason=GUARDS_UNREAD)]
        cause = f"no permission to list {query.resource('')}; going on as if there were none"
        return [Problem(cause, severity=Severity.WARNING)]
    mirror.flush()
    return mirror.problems()
