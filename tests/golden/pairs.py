"""NAME.in.yaml holds the Gateway NAME/edge. NAME.out.yaml is what becomes of it."""

from pathlib import Path

import trustme
import yaml
from envoy_data_plane.envoy.config.listener.v3 import Listener
from envoy_data_plane.envoy.config.route.v3 import RouteConfiguration

from tests.support.gateways import graph, problems, status, tls_secret, verdicts
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.resources import gateways
from xds.translate.gateway.filter_chains import filter_chains
from xds.translate.gateway.route_groups import gateway_groups, routes_in
from xds.translate.routes.upstreams import find_upstream, gateway_upstreams

HERE = Path(__file__).parent
CASES = sorted(path.name.removesuffix(".in.yaml") for path in HERE.glob("*.in.yaml"))


def output_file(case):
    return HERE / f"{case}.out.yaml"


def objects(case):
    """With a Secret `certificate`, so that no key is committed."""
    certificate = trustme.CA().issue_cert("shop.test")
    return (HERE / f"{case}.in.yaml").read_text(), tls_secret(certificate, namespace=case)


def translate(case):
    view, edge = graph(*objects(case)), Ref("Gateway", case, "edge")
    proxy = Audience(edge)
    upstreams = (find_upstream(view, edge, name) for name in sorted(gateway_upstreams(view, edge)))
    result = {
        "problems": problems(view),
        "status": dict(_statuses(view, edge)),
        "backups": {
            each.name: [[str(backup.name) for backup in tier] for tier in each.backups or ()]
            for each in upstreams
        },
        "routes": [
            RouteConfiguration.parse(gateways.routes(view, proxy, chain.name).body).to_dict()
            for chain in filter_chains(view, edge)
        ],
        "listeners": [
            Listener.parse(gateways.listener(view, proxy, name).body).to_dict()
            for name in sorted(gateways.listener_names(view, proxy))
        ],
    }
    return yaml.safe_dump(_shared(result, {}), sort_keys=False, width=100)


def _statuses(view, edge):
    def brief(entry):
        return ", ".join(
            f"{type_}={v} ({reason})" for type_, (v, reason) in verdicts(entry).items()
        )

    whole = status(view, "Gateway", edge.name, edge.namespace)
    yield str(edge), brief(whole)
    for listener in whole["listeners"]:
        yield (
            f"listener {listener['name']}",
            f"{listener['attachedRoutes']} routes, {brief(listener)}",
        )
    routes = (route for group in gateway_groups(view, edge) for route in routes_in(view, group))
    for _, route in sorted({(each.seniority, each.ref) for each in routes}):
        (parent,) = status(view, route.kind, route.name, route.namespace)["parents"]
        yield str(route), brief(parent)


def _shared(value, seen):
    """Makes equal retry policies one object, which YAML then writes once."""
    if isinstance(value, list):
        return [_shared(each, seen) for each in value]
    if not isinstance(value, dict):
        return value
    if "retryOn" in value:
        return seen.setdefault(repr(value), value)
    return {key: _shared(each, seen) for key, each in value.items()}
