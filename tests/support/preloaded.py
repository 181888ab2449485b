"""The server's modules, with the Envoy classes ready for use, for test servers to fork from."""

from importlib import import_module

from tests.support.objects import changes, gateway, route, service
from xds.graph.graph import Graph
from xds.resources.warm_up import gateway_resources

import_module("xds.cli.serve")
import_module("xds.app")
# Each Envoy class resolves its annotations on first use, which takes a server most of a second.
_OBJECTS = (gateway(), route("r", "web", backups=["spare"]), service("web"), service("spare"))
Graph(changes=changes(*_OBJECTS)).derive(gateway_resources)
