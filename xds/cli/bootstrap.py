"""zonewise bootstrap"""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import yaml
from typer import BadParameter, Option

from xds.cli.options import fail
from xds.model.address import Address
from xds.model.fleet import Stats
from xds.model.location import Location
from xds.model.proxy import Binding
from xds.render.bootstrap import (
    DEFAULT_HEAP_BYTES,
    Client,
    ClientTls,
    envoy_bootstrap,
    grpc_bootstrap,
    is_ip,
    sds_files,
)

_LEAST_MEMORY = 32 << 20
_HOST_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_GATEWAY = re.compile(r"[^/\s]+/[^/\s]+")


def command(
    server: Annotated[str, Option(metavar="HOST:PORT", help="Where the proxy finds zonewise.")],
    gateway: Annotated[str, Option(metavar="NS/NAME", help="The Gateway that it serves.")] = "",
    zone: Annotated[str, Option(help="The proxy's zone.")] = "",
    region: Annotated[str, Option(help="The proxy's region.")] = "",
    node: Annotated[str, Option(help="Its Node, whose labels give the rest of its location.")] = "",
    proxy_id: Annotated[str, Option("--id", help="Its name in logs and on admin pages.")] = "",
    bind: Annotated[str, Option(metavar="ADDRESS", help="Listen on this address only.")] = "",
    port_offset: Annotated[
        int, Option(min=0, max=65534, help="Add this to the port of every listener.")
    ] = 0,
    admin: Annotated[str, Option(metavar="HOST:PORT", help="Open Envoy's admin port.")] = "",
    sotw: Annotated[bool, Option("--sotw", help="Use state of the world, not delta.")] = False,
    max_heap_mib: Annotated[
        int,
        Option(
            min=0, max=2**24, help="Have Envoy shed load as its heap nears this size. 0: never."
        ),
    ] = DEFAULT_HEAP_BYTES >> 20,
    memory_limit: Annotated[
        int,
        Option(
            min=0,
            max=2**50,
            metavar="BYTES",
            help="The limit of Envoy's container, to derive the heap's size from.",
        ),
    ] = 0,
    grpc: Annotated[
        bool, Option("--grpc", help="Print the bootstrap of a proxyless gRPC client.")
    ] = False,
    output_file: Annotated[
        Path | None, Option(metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    tls_cert: Annotated[str, Option(metavar="FILE", help="The proxy's certificate.")] = "",
    tls_key: Annotated[str, Option(metavar="FILE", help="Its key.")] = "",
    tls_ca: Annotated[str, Option(metavar="FILE", help="The CA of the server.")] = "",
    tls_server_name: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The name in the server's certificate, if not the host of --server.",
        ),
    ] = "",
    tls_sds_dir: Annotated[
        str,
        Option(
            metavar="DIR",
            help="Write two SDS files here, so that Envoy reloads rotated certificates.",
        ),
    ] = "",
    status_port: Annotated[
        int,
        Option(min=0, max=65535, help="Serve /ready and /stats/prometheus of --admin here."),
    ] = 0,
    stats: Annotated[
        Stats,
        Option(help="Show the Gateway's totals there, each backend's too, or all of Envoy's."),
    ] = "gateway",
    pod_ips: Annotated[
        str,
        Option(metavar="IP,IP", help="If one of these is IPv6, listen on both IP families."),
    ] = "",
) -> None:
    """Print the bootstrap that connects an Envoy to zonewise.

    The paths of the TLS options are written as given, so give them as the proxy sees them.
    """
    if gateway and not _GATEWAY.fullmatch(gateway):
        raise BadParameter("expected NS/NAME, such as shop/edge", param_hint="--gateway")
    if bind:
        _require_ip(bind, "--bind")
    for pod_ip in filter(None, map(str.strip, pod_ips.split(","))):
        _require_ip(pod_ip, "--pod-ips")
        bind = bind or ("::" if ":" in pod_ip else "")
    if status_port and not (admin and _admin(admin).port):
        raise BadParameter("needs --admin, with a fixed port", param_hint="--status-port")
    if 0 < memory_limit < _LEAST_MEMORY:
        raise BadParameter("is in bytes, and Envoy needs 32 MiB", param_hint="--memory-limit")
    address = _server(server)
    tls = _tls(tls_cert, tls_key, tls_ca, tls_server_name, tls_sds_dir, address)
    client = Client(
        server=address,
        id=proxy_id,
        gateway=gateway,
        location=Location(region=region, zone=zone, node=node),
        binding=Binding(bind, port_offset),
        admin=_admin(admin) if admin else None,
        delta=not sotw,
        tls=tls,
        max_heap_bytes=max_heap_mib * 2**20,
        memory_limit=memory_limit,
        status=Address(bind or "0.0.0.0", status_port) if status_port else None,
        stats=stats,
    )
    if output_file == Path("-"):
        output_file = None
    if grpc:
        _refuse_envoy_options(client)
        text = json.dumps(grpc_bootstrap(client), indent=2) + "\n"
    elif output_file and output_file.suffix.lower() not in (".yaml", ".yml"):
        # Envoy reads a file of any other name as JSON.
        text = json.dumps(envoy_bootstrap(client), indent=2) + "\n"
    else:
        text = yaml.dump(envoy_bootstrap(client), Dumper=_Dumper, sort_keys=False)

    if tls and tls.sds_directory:
        for path, content in sds_files(tls).items():
            _write(Path(path), json.dumps(content, indent=2) + "\n")
    if output_file:
        _write(output_file, text)
    else:
        sys.stdout.write(text)


class _Dumper(yaml.SafeDumper):
    """Quotes unclear text, since Envoy guesses its type, and not always as PyYAML does."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        unclear = tag.endswith(":str") and not (value[:1].isalpha() and len(value) > 1)
        return super().represent_scalar(tag, value, '"' if unclear else style)


def _address(text: str, flag: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise BadParameter(str(error), param_hint=flag) from None


def _server(text: str) -> Address:
    address = _address(text, "--server")
    named = is_ip(address.host) or _HOST_NAME.fullmatch(address.host)
    if not named or address.host in ("0.0.0.0", "::") or not address.port:
        raise BadParameter(f"a proxy cannot connect to {text!r}", param_hint="--server")
    return address


def _admin(text: str) -> Address:
    address = _address(text.replace("localhost:", "127.0.0.1:"), "--admin")
    _require_ip(address.host, "--admin")
    return address


def _require_ip(text: str, flag: str) -> None:
    if not is_ip(text):
        raise BadParameter(f"{text!r} is not an IP address", param_hint=flag)


def _tls(
    certificate: str, key: str, ca: str, server_name: str, sds_directory: str, server: Address
) -> ClientTls | None:
    if certificate and key and ca:
        return ClientTls(certificate, key, ca, server_name or server.host, sds_directory)
    if certificate or key or ca or server_name or sds_directory:
        raise BadParameter("mutual TLS needs all of --tls-cert, --tls-key and --tls-ca")
    return None


def _refuse_envoy_options(client: Client) -> None:
    tls = client.tls
    given = {
        "--bind": client.binding.address,
        "--port-offset": client.binding.port_offset,
        "--admin": client.admin,
        "--max-heap-mib": client.max_heap_bytes not in (0, DEFAULT_HEAP_BYTES),
        "--stats": client.stats != "gateway",
        "--memory-limit": client.memory_limit,
        "--tls-sds-dir": tls and tls.sds_directory,
        "--tls-server-name": tls and tls.server_name != client.server.host,
    }
    if flags := [flag for flag, value in given.items() if value]:
        raise BadParameter(f"a gRPC client has no use for {', '.join(flags)}", param_hint="--grpc")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")
