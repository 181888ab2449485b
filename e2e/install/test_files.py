"""What can be said of the Compose file and the workflows without running them."""

import subprocess

import yaml

from e2e.api import ROOT, TOOLS


def test_compose_publishes_ports_on_loopback_only_and_never_xds():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    ports = [port.split(":") for each in services.values() for port in each.get("ports", ())]
    assert {(host, target) for host, _, target in ports} == {
        ("127.0.0.1", "8080"),
        ("127.0.0.1", "18001"),
    }


def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github/workflows").iterdir())
    assert workflows
    subprocess.run([TOOLS / "bin/actionlint", *workflows], cwd=ROOT, check=True, timeout=120)
