"""The one rule by which policies attach and inherit."""

from tests.support.gateways import graph
from tests.support.guards import foreign, target, with_metadata
from xds.kube.foreign import BackendTrafficPolicy
from xds.model.client import ClientSettings
from xds.model.ref import Ref
from xds.translate.precedence import AttachedPolicies, inherit, winners

EDGE, WEB = Ref("Gateway", "shop", "edge"), Ref("HTTPRoute", "shop", "web")
# A kind that can name a Gateway, a listener, a route or a rule.
POLICIES = AttachedPolicies(
    BackendTrafficPolicy,
    lambda policy: [(Ref(t.kind, "shop", t.name), t.section_name) for t in policy.spec.targets],
)


def attached(name, year, ref, *sections):
    targets = [target(ref.kind, ref.name, sectionName=each) for each in sections or [""]]
    policy = foreign("BackendTrafficPolicy", name, targetRefs=targets)
    return with_metadata(policy, creationTimestamp=f"{year}-01-01T00:00:00Z")


def names(policies):
    return [policy.metadata.name for policy in policies]


def test_a_section_beats_the_whole_then_the_older_wins_then_the_first_by_name():
    view = graph(
        attached("gateway", 2001, EDGE),
        attached("listener", 2002, EDGE, "https"),
        attached("other-listener", 2000, EDGE, "http"),
        attached("young", 2004, WEB),
        attached("z-old", 2003, WEB),
        attached("a-old", 2003, WEB),
        attached("rule", 2005, WEB, "read", "read", ""),
    )
    assert names(POLICIES.on(view, WEB, "read")) == ["rule", "a-old", "z-old", "young"]
    assert names(POLICIES.on(view, WEB)) == ["a-old", "z-old", "young", "rule"]
    assert names(POLICIES.on(view, EDGE, "https")) == ["listener", "gateway"]
    assert names(POLICIES.on(view, EDGE, "https", "http")) == [
        "other-listener",
        "listener",
        "gateway",
    ]
    assert names(POLICIES.rivals(view, WEB, "read")) == ["rule"]


def test_each_setting_comes_from_the_first_layer_that_sets_it_even_to_zero():
    layers = [{"max_streams": None, "headers_timeout": 0}, {"max_streams": 7, "headers_timeout": 9}]
    assert winners(zip("ab", layers, strict=True)) == {
        "headers_timeout": ("a", 0),
        "max_streams": ("b", 7),
    }
    assert inherit(ClientSettings(), layers) == ClientSettings(max_streams=7, headers_timeout=0)
