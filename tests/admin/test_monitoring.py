"""The alert rules, and the pages that must keep in step with them and with the metrics."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.admin.scenes import NODES, pods, require
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy/monitoring"


def alerts():
    [group] = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    return [rule["alert"] for rule in group["rules"] if "alert" in rule]


@pytest.mark.slow
def test_the_rules_pass_their_own_tests():
    command = [require("promtool"), "test", "rules", MONITORING / "alerts_test.yaml"]
    subprocess.run(command, check=True, timeout=120)


def test_every_alert_is_seen_to_fire():
    cases = yaml.safe_load((MONITORING / "alerts_test.yaml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == set(alerts())


def test_the_runbook_has_one_entry_for_each_alert():
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert re.findall(r"^## (Zonewise\w+)$", runbook, re.MULTILINE) == alerts()


def test_the_manual_lists_the_metrics_and_routes_that_there_are(tmp_path):
    manual = (ROOT / "docs/observability.md").read_text()
    with Server(tmp_path, *NODES, *pods("web", 1, 1, 1)) as server:
        served = re.findall(r"# TYPE (zonewise_\w+)", server.get("/metrics")[1])
        paths = re.findall(r"^\| `(/\S*)`", manual, re.MULTILINE)
        statuses = [server.get(re.sub("{zone}|ZONE", "zone-a", path))[0] for path in paths]
    assert sorted(re.findall(r"^\| `(zonewise_\w+)`", manual, re.MULTILINE)) == sorted(served)
    assert len(paths) >= 11
    assert statuses == [404 if "proxy=ID" in path else 200 for path in paths]  # none is connected
