"""The real Envoy Gateway, built from its Go module, on a benchmark's own API server."""

import json
import subprocess
from pathlib import Path

from bench.play import BINARIES
from e2e.api import TOOLS
from e2e.control_plane import ControlPlane
from e2e.manifests import create, manifest

VERSION = "1.9.1"
CLASS = "envoy-gateway"
_NAMESPACE = "envoy-gateway-system"
_HOME = BINARIES / f"envoy-gateway-{VERSION}"
_PROGRAM, _CRDS = _HOME / "envoy-gateway", _HOME / "crds"
_CONTROLLER = "gateway.envoyproxy.io/gatewayclass-controller"
_SETTINGS = {
    "apiVersion": "gateway.envoyproxy.io/v1alpha1",
    "kind": "EnvoyGateway",
    "gateway": {"controllerName": _CONTROLLER},
    "provider": {
        "type": "Kubernetes",
        # The webhook needs a Service. With an election, each restart would wait for the old Lease.
        "kubernetes": {
            "proxyTopologyInjector": {"disabled": True},
            "leaderElection": {"disable": True},
        },
    },
}


def build() -> None:
    """Needs the network, and some minutes the first time."""
    if _CRDS.exists():
        return
    _HOME.mkdir(parents=True, exist_ok=True)
    download = ["go", "mod", "download", "-json", f"github.com/envoyproxy/gateway@v{VERSION}"]
    source = Path(json.loads(subprocess.check_output(download, cwd=_HOME))["Dir"])
    if not _PROGRAM.exists():
        subprocess.run(
            ["go", "build", "-o", _PROGRAM, "./cmd/envoy-gateway"], cwd=source, check=True
        )
    _CRDS.symlink_to(source / "charts/gateway-helm/charts/crds/crds/generated")


def install(plane: ControlPlane, certificates: Path, merge_backends: bool = False) -> list[str]:
    """Returns the command that serves on port 18000. That is on every address, so isolate it."""
    settings = plane.directory / "envoy-gateway.json"
    if not settings.exists():
        plane.api.install_crds(_CRDS.resolve())
        class_ = manifest("GatewayClass", CLASS, spec={"controllerName": _CONTROLLER})
        create(plane.api, manifest("Namespace", _NAMESPACE), class_)
    merging = {"envoyProxy": {"mergeBackends": {}}} if merge_backends else {}
    settings.write_text(json.dumps(_SETTINGS | merging))
    # It reads its certificates from /certs, so it gets a root directory of its own.
    shown = ("/usr", "/lib", "/lib64", plane.directory, _PROGRAM)
    program = [
        *(TOOLS / "bin/bwrap", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"),
        *(part for path in shown for part in ("--ro-bind-try", path, path)),
        *("--ro-bind", certificates, "/certs", "--setenv", "KUBECONFIG", plane.kubeconfig),
        _PROGRAM,
    ]
    subprocess.run(
        [*program, "certgen", "--disable-topology-injector"], check=True, capture_output=True
    )
    return [*map(str, program), "server", f"--config-path={settings}"]


def proxy(
    plane: ControlPlane, certificates: Path, zone: str, admin_port: int, stats_port: int
) -> tuple[str, list[str]] | None:
    """The bootstrap and flags in the Deployment that it made for the Gateway, once there is one.

    Only addresses and paths are changed, to those of a process beside it.
    """
    deployments = plane.api.get(f"/apis/apps/v1/namespaces/{_NAMESPACE}/deployments")["items"]
    if not deployments:
        return None
    [deployment] = deployments
    name = deployment["metadata"]["name"]
    sds = plane.api.get(f"/api/v1/namespaces/{_NAMESPACE}/configmaps/{name}")["data"]
    for file, text in sds.items():
        (certificates / file).write_text(text.replace("/certs/", f"{certificates}/"))
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    bootstrap = arguments[arguments.index("--config-yaml") + 1]
    for old, new in {
        f"envoy-gateway.{_NAMESPACE}.svc.cluster.local.": "127.0.0.1",
        "/sds/": f"{certificates}/",
        "$(ENVOY_SERVICE_ZONE)": zone,
        "19000": str(admin_port),
        "19001": str(stats_port),
    }.items():
        bootstrap = bootstrap.replace(old, new)
    cluster = arguments[arguments.index("--service-cluster") + 1]
    return bootstrap, ["--service-cluster", cluster, "--service-node", "proxy"]
