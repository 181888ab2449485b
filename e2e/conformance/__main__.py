"""Installs the chart in the container-free cluster, and runs the suite against it."""

import argparse
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from e2e.api import TOOLS, eventually
from e2e.install.helm import NAMESPACE, await_rollout, install
from e2e.node.cluster import Cluster
from e2e.node.container import Image, Mount
from e2e.node.images import checkout_image, envoy_image
from e2e.node.services import STATIC_ADDRESS

BUILT = TOOLS / "conformance"
PROFILES = "GATEWAY-HTTP,GATEWAY-GRPC,GATEWAY-TLS,GATEWAY-TCP,GATEWAY-UDP"
VALUES = {
    "provisioning": {
        "enabled": True,
        "parameters": {"replicas": 1, "concurrency": 1, "drainSeconds": 0, "minReadySeconds": 0},
    },
}
RESULT = re.compile(r"^ {4}--- (PASS|FAIL): TestConformance/(\w+) (.*)$", re.MULTILINE)


def arguments():
    parser = argparse.ArgumentParser(
        "e2e/conformance/run", description=__doc__, epilog="Other flags go to the suite."
    )
    parser.add_argument("--only", metavar="REGEX", default="", help="run the tests that match")
    parser.add_argument("--report", metavar="FILE", type=Path, help="write the suite's report")
    options, flags = parser.parse_known_args()
    if options.only and options.report:
        parser.error("a report is of a whole run: leave out --only")
    flags.append(f"-test.run=TestConformance/{options.only}")
    if options.report:
        flags += [f"-report-output={options.report.absolute()}", f"-version={version('zonewise')}"]
        # The suite wants every field filled.
        flags += ["-organization=zonewise", "-project=zonewise", "-url=none", "-contact=none"]
    return flags


def images():
    echo = Image(("/echo-basic",), mounts=(Mount(BUILT / "echo-basic", "/echo-basic"),))
    return {
        "zonewise": checkout_image(),
        "envoyproxy/envoy": envoy_image(),
        "registry.k8s.io/gateway-api/echo-basic": echo,
        "registry.k8s.io/coredns/coredns": Image(
            ("/coredns",), mounts=(Mount(BUILT / "coredns/bin/coredns", "/coredns"),)
        ),
    }


def run_suite(cluster, flags):
    # Given no list of features, the suite tests those that the GatewayClass's status claims.
    path = "/apis/gateway.networking.k8s.io/v1/gatewayclasses/zonewise"
    eventually(lambda: cluster.api.get(path)["status"].get("supportedFeatures"), "class status")
    command = [BUILT / "suite", "-test.v", "-test.timeout=40m", "-test.parallel=4"]
    command += [f"-kubeconfig={cluster.plane.kubeconfig}", "-gateway-class=zonewise"]
    command += [f"-conformance-profiles={PROFILES}", "-cleanup-base-resources=false"]
    command += [f"-usable-address={STATIC_ADDRESS}", "-unusable-address=192.0.2.201"]
    with open(cluster.directory / "suite.log", "w") as log:
        return subprocess.run([*command, *flags], stdout=log, stderr=log).returncode


def log_of(log, name):
    """Parallel tests take turns in the log, each turn under a line that starts with ===."""
    heading = rf"^=== \w+ +TestConformance{name and '/'}{name}(?:/.*)?\n"
    turns = re.findall(heading + r"((?:    .*\n)*)", log, re.MULTILINE)
    return "".join(turns).splitlines()


def main():
    flags = arguments()
    directory = Path(tempfile.mkdtemp(prefix="zonewise-conformance-"))
    print(f"Logs are in {directory}", flush=True)
    with Cluster(directory, images()) as cluster:
        # Retries are in the experimental channel only.
        cluster.api.install_gateway_api("experimental")
        install(cluster.api, VALUES)
        await_rollout(cluster.api, NAMESPACE, "zonewise", cluster.failures)
        status = run_suite(cluster, flags)
    log = (directory / "suite.log").read_text()
    results = RESULT.findall(log)
    if status:
        failed = [name for outcome, name, _ in results if outcome == "FAIL"]
        for name in failed or [""]:
            print(
                f"The end of the log of {name or 'the suite'}:", *log_of(log, name)[-30:], sep="\n"
            )
    for result in results:
        print(*result)
    print(*cluster.failures, sep="\n")
    passed = sum(outcome == "PASS" for outcome, *_ in results)
    print(f"{passed} of {len(results)} tests passed")
    return 1 if status or cluster.failures or not results else 0


if __name__ == "__main__":
    sys.exit(main())
