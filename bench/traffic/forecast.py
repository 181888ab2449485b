"""Holds `plan`'s forecast of cross-zone bytes against the server's count, through real Envoys.

`python -m bench.traffic.forecast` writes the table of docs/performance.md, and fails past 5%.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from tests.support import objects
from tests.support.envoy import Envoy, own_address
from tests.support.server import ZONEWISE, Server
from tests.support.traffic import wait_for_answer
from xds.demo.pods import Pod, PodHost
from xds.demo.traffic import Traffic
from xds.model.usage import GB, SECONDS_A_MONTH

_ZONES = ("zone-a", "zone-b", "zone-c")
_PORT, _POD_PORT = 10080, 8080
_BODY = b"x" * 16_000
_SETTLE, _COUNT = 20, 40  # seconds
_TOLERANCE = 0.05
_PAGE = Path(__file__).parents[2] / "docs/performance.md"


class _Case(NamedTuple):
    pods: tuple[int, ...]
    rates: tuple[int, ...]  # requests a second from each zone
    mode: str  # under which the proxies do what `plan` forecasts
    forecast: str  # the field of `plan`'s answer
    action: str  # what it must advise for that, if it is about the advice


_CASES = {
    "today": _Case((1, 5, 6), (35, 10, 5), "Disabled", "cost_today", ""),
    "hinted": _Case(
        (2, 2, 0), (15, 15, 20), "PreferZone", "cost_recommended", "traffic-distribution"
    ),
    "proxied": _Case((2, 1, 1), (30, 30, 30), "Balanced", "cost_recommended", "balanced"),
}


class _Pod(Pod):
    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        return web.Response(body=_BODY)


def main() -> int:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = _cluster(stack.enter_context(PodHost()))
        server = stack.enter_context(Server(directory, *cluster, *_routing()))
        clients = _clients(stack, server)
        time.sleep(_SETTLE)
        start, before = time.monotonic(), _crossed(server)
        time.sleep(_COUNT)
        end, after = time.monotonic(), _crossed(server)
        monthly = SECONDS_A_MONTH / (end - start) / GB
        received = {
            key: monthly * sum(len(a.body) for a in traffic.answers[:] if start <= a.sent < end)
            for key, traffic in clients.items()
        }
        planned = _plan(directory, cluster, received)

    rows = ["| Pods | Demand | Forecast of | `plan`, GB a month | Counted | Difference |"]
    rows.append("|---|---|---|---:|---:|---:|")
    worst = 0.0
    for name, case in _CASES.items():
        forecast, counted = planned[name][case.forecast], (after[name] - before[name]) * monthly
        if case.action not in ("", planned[name]["action"]):
            raise RuntimeError(f"{name}: plan advises {planned[name]['action']}")
        worst = max(worst, abs(difference := forecast / counted - 1))
        pods, rates = ("/".join(map(str, each)) for each in (case.pods, case.rates))
        what = f"`{case.action}`" if case.action else "Today"
        rows.append(
            f"| {pods} | {rates} | {what} | {forecast:,.0f} | {counted:,.0f} | {difference:+.1%} |"
        )
    table = "\n".join(rows)
    print(table)
    marked = r"(?<=<!-- forecast -->\n).*(?=<!-- /forecast -->)"
    _PAGE.write_text(re.sub(marked, f"{table}\n", _PAGE.read_text(), flags=re.DOTALL))
    return int(worst > _TOLERANCE)


def _cluster(host: PodHost) -> list[dict[str, Any]]:
    """What there is before zonewise, which is all that `plan` is shown."""
    found = [objects.node(f"node-{zone}", zone, "region-1") for zone in _ZONES]
    for name, case in _CASES.items():
        zones = Counter(dict(zip(_ZONES, case.pods, strict=True))).elements()
        pods = [_Pod(host, name, zone, own_address(), _POD_PORT) for zone in zones]
        members = [objects.endpoint(pod.address, pod.zone) for pod in pods]
        found += [objects.service(name), objects.endpoint_slice(name, members, _POD_PORT)]
    return found


def _routing() -> list[dict[str, Any]]:
    found = [objects.gateway(port=_PORT)]
    for name, case in _CASES.items():
        found.append(objects.route(name, name, hostnames=[f"{name}.test"]))
        found.append(objects.policy("Service", name, mode=case.mode))
    return found


def _clients(stack: ExitStack, server: Server) -> dict[tuple[str, str], Traffic]:
    clients = {}
    for number, zone in enumerate(_ZONES):
        url = stack.enter_context(Envoy(server.address, gateway="shop/edge", zone=zone)).url(_PORT)
        for name, case in _CASES.items():
            headers = {"host": f"{name}.test"}
            wait_for_answer(url, headers=headers)
            clients[name, zone] = stack.enter_context(
                Traffic(url, case.rates[number], headers=headers)
            )
    return clients


def _crossed(server: Server) -> dict[str, float]:
    """Bytes so far."""
    text = server.get("/metrics?name[]=zonewise_traffic_bytes_total")[1]
    crossed = dict.fromkeys(_CASES, 0.0)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if sample.labels["source_zone"] != sample.labels["destination_zone"]:
                crossed[re.split("[/:]", sample.labels["backend"])[1]] += sample.value
    return crossed


def _plan(
    directory: Path, cluster: list[dict[str, Any]], gb: Mapping[tuple[str, str], float]
) -> dict[str, dict[str, Any]]:
    """At a price of 1, a cost is the GB that cross."""
    rows = "".join(f"shop/{name},{zone},{amount}\n" for (name, zone), amount in gb.items())
    (directory / "traffic.csv").write_text(f"service,source_zone,gb_per_month\n{rows}")
    flags = ["-f-", f"--traffic={directory / 'traffic.csv'}", "--price-per-gb=1", "-ojson"]
    printed = subprocess.check_output(
        [*ZONEWISE, "plan", *flags], input=objects.to_yaml(*cluster).encode()
    )
    return {case["name"].partition("/")[2]: case for case in json.loads(printed)["services"]}


if __name__ == "__main__":
    sys.exit(main())
