"""`zonewise serve`."""

from typing import Annotated

import typer
from msgspec.structs import replace

from xds.admin.logs import LogFormat, LogLevel, configure_logs
from xds.cli.cluster_options import IssuerOptions, ProvisionOptions
from xds.cli.options import Inputs, fail, option, with_inputs
from xds.cli.serve_options import HookOptions, LimitOptions, SecurityOptions, address
from xds.model.address import PortError
from xds.server.tls import TlsError
from xds.sources.files import FileSource
from xds.sources.kubernetes.errors import ClusterError
from xds.sources.kubernetes.scope import Cluster, parse_lease
from xds.sources.source import Source


@with_inputs
def command(
    inputs: Inputs,
    security: SecurityOptions,
    limits: LimitOptions,
    hook: HookOptions,
    listen: Annotated[
        str, option("--listen", "The xDS port.", metavar="HOST:PORT")
    ] = "127.0.0.1:18000",
    admin: Annotated[
        str, option("--admin", "Health, metrics and the status page.", metavar="HOST:PORT")
    ] = "127.0.0.1:18001",
    peers: Annotated[
        str,
        option(
            "--peers",
            "A name that resolves to every replica, to share demand.",
            metavar="DNSNAME[:PORT]",
        ),
    ] = "",
    lease: Annotated[
        str,
        option(
            "--lease",
            "The Lease whose holder writes status. Default: zonewise, in our own namespace.",
            metavar="NS/NAME",
        ),
    ] = "",
    log_format: Annotated[LogFormat, option("--log-format", "How to write logs.")] = LogFormat.TEXT,
    log_level: Annotated[LogLevel, option("--log-level", "The least to log.")] = LogLevel.INFO,
    issuer: IssuerOptions = IssuerOptions(),  # noqa: B008
    provision: ProvisionOptions = ProvisionOptions(),  # noqa: B008
    rebalance: Annotated[
        bool, option("--rebalance", "Make proxies reconnect now and then, to even out replicas.")
    ] = False,
    rebalance_seconds: Annotated[
        int,
        option(
            "--rebalance-seconds",
            "The age at which --rebalance closes a connection.",
            min=1,
            max=86_400,
            metavar="SECONDS",
        ),
    ] = 1800,
    admin_open: Annotated[
        bool, option("--admin-open", "Serve the status page and the JSON views off loopback too.")
    ] = False,
    admin_hosts: Annotated[
        list[str] | None,
        option(
            "--admin-host", "A name under which --admin is reached. Repeatable.", metavar="NAME"
        ),
    ] = None,
) -> None:
    """Serve xDS, following files or a cluster."""
    import uvloop

    from xds.admin.access import Access, host_name
    from xds.app import Config, serve

    inputs.check()
    issuing = issuer.issuing(inputs, security)
    tls = bool(issuing or security.files())
    token_listen = provision.token_address(tls)
    provisioning = provision.provisioning(inputs)
    admin_address = address("--admin", admin)
    try:
        host_names = frozenset(map(host_name, [str(admin_address), *(admin_hosts or ())]))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--admin-host") from None
    config = Config(
        listen=address("--listen", listen),
        admin=admin_address,
        admin_access=Access(admin_open, host_names),
        settings=replace(inputs.settings(), provision=bool(provisioning)),
        issuing=issuing,
        provisioning=provisioning,
        patching=provision.patching(inputs),
        token_listen=token_listen,
        limits=limits.limits(),
        tls=security.files(),
        hook=hook.config(),
        max_connection_age=rebalance_seconds if rebalance else None,
        peers=address("--peers", peers if ":" in peers else f"{peers}:0") if peers else None,
        cluster=_cluster(inputs, lease),
    )
    for flag, where in (("--listen", config.listen), ("--admin", config.admin)):
        if not (where.loopback or tls or security.insecure):
            raise typer.BadParameter(
                f"{where} is not loopback: give --tls-cert, --tls-key and --tls-client-ca,"
                " or --insecure",
                param_hint=flag,
            )
    configure_logs(log_format, log_level)
    try:
        # gRPC turns the loop once for each read and write, and uvloop turns it cheaply.
        uvloop.run(serve(config, _sources(inputs)))
    except (PortError, TlsError, ClusterError) as error:
        fail(str(error))
    except ExceptionGroup as errors:
        if not isinstance(first := errors.exceptions[0], ClusterError):
            raise
        fail(str(first))


def _cluster(inputs: Inputs, lease: str) -> Cluster | None:
    try:
        name = parse_lease(lease) if lease else None
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return Cluster(inputs.kubeconfig, inputs.scope(), name) if inputs.kubernetes else None


def _sources(inputs: Inputs) -> list[Source]:
    for path in inputs.files or ():
        if str(path) != "-" and not path.exists():
            fail(f"{path}: no such file or directory")
    alone = not inputs.kubernetes
    return [FileSource(inputs.files, inputs.file_scope(), alone)] if inputs.files else []
