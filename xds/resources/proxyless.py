"""The listener and the cluster of a gRPC client that dials a Service with no proxy."""

import re

from xds.graph.view import View
from xds.model.resource import Resource
from xds.model.upstream import Upstream
from xds.render.proxyless import client_cluster
from xds.translate.clusters.settings import circuit_breakers, specs_on

_DNS_NAME = re.compile(r"([^./:]+)\.([^./:]+)(?:\.svc(?:\.[^/:]*)?)?:([^/:]+)")


def dialled_service(name: str) -> str:
    """Reads `web.shop.svc:80` as `shop/web:80`.

    A client checks the backend's certificate against the name that it dialled.
    """
    match = _DNS_NAME.fullmatch(name)
    return f"{match[2]}/{match[1]}:{match[3]}" if match else name


def service_cluster(view: View, upstream: Upstream) -> Resource:
    limits = circuit_breakers(specs_on(view, upstream.primary.ref))
    return client_cluster(upstream.name, limits.max_requests)
