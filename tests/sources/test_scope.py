import subprocess

import pytest

from tests.support.selectors import INVALID, VALID
from tests.support.server import ZONEWISE
from xds.kube.kinds import KINDS
from xds.sources.kubernetes.scope import Scope


def labels(*selectors):
    scope = Scope.parse(selectors)
    return {kind.KIND.name: found for kind in KINDS if (found := scope.labels(kind.KIND))}


@pytest.mark.parametrize("selector", VALID)
def test_a_selector_goes_to_routes_services_and_slices_as_written(selector):
    kinds = (
        "HTTPRoute",
        "GRPCRoute",
        "TCPRoute",
        "TLSRoute",
        "UDPRoute",
        "Service",
        "EndpointSlice",
    )
    assert labels(selector) == dict.fromkeys(kinds, selector)


@pytest.mark.parametrize("selector", [*INVALID, "", "Service:", "Pod:app=web", ":app"])
def test_a_bad_selector_is_refused(selector):
    with pytest.raises(ValueError, match="--selector"):
        Scope.parse([selector])


def test_a_selector_for_one_kind_adds_to_the_others():
    found = labels("team=shop", "httproutes:public", "node:!spot")
    assert found["HTTPRoute"] == "team=shop,public"
    assert found["Service"] == "team=shop"
    assert found["Node"] == "!spot"


def test_only_the_flags_that_can_hide_a_service_are_blamed():
    scope = Scope.parse(["tier in (a)", "Node:spot"], ["shop"])
    assert scope.service_filter == "--selector 'tier in (a)' --namespace shop"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["serve", "--selector", "tier in (a"], 2, "is not a label requirement"),
        (["serve", "--namespace", "Shop"], 2, "not the name of a namespace"),
        (["serve", "--lease", "zonewise"], 2, "NAMESPACE/NAME"),
        (["serve", "--listen=127.0.0.1:0", "--admin=127.0.0.1:0"], 1, "error: kubeconfig"),
        (["check"], 1, "error: kubeconfig"),
    ],
)
def test_a_wrong_call_fails_at_start(tmp_path, arguments, status, message):
    (tmp_path / "config").write_text("clusters: 3")
    command = [*ZONEWISE, *arguments, "--kubernetes", "--kubeconfig", tmp_path / "config"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr
