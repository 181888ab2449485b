import yaml

from deploy.generate import DIRECTORY, manifests


def test_the_shipped_manifests_are_current():
    generated = manifests()
    shipped = {
        str(path.relative_to(DIRECTORY)): path.read_text()
        for pattern in ("*rbac.yaml", "*values.yaml", "crds/*", "failover-patch/*")
        for path in DIRECTORY.glob(pattern)
    }
    assert shipped == generated, "run: uv run python deploy/generate.py"


def test_the_role_changes_nothing_but_status_events_and_its_lease():
    documents = yaml.safe_load_all((DIRECTORY / "rbac.yaml").read_text())
    rules = [rule for document in documents for rule in document.get("rules", ())]
    written = {
        resource
        for rule in rules
        for resource in rule["resources"]
        if set(rule["verbs"]) - {"get", "list", "watch"}
    }
    assert {each for each in written if not each.endswith("/status")} == {"events", "leases"}
