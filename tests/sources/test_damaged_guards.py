"""No damage to a guard's file opens what it guards, in a running server or in a new one."""

import re

import pytest

from tests.support.gateways import EDGE, envoy_routes, http_route, rule
from tests.support.objects import gateway, service, to_yaml
from xds.graph.graph import Graph
from xds.kube.gateway import Gateway
from xds.model.backend import BackendName
from xds.model.cluster import Trust
from xds.model.problem import Severity
from xds.model.ref import Ref
from xds.sources.files import Catalog
from xds.translate.backend_tls import tls_of
from xds.translate.guards import authorized, closed_listeners
from xds.translate.problems import all_problems
from xds.translate.withholding import withheld

ADMIN = Ref("HTTPRoute", "shop", "admin")
SITE = to_yaml(gateway(), http_route("admin", rule("web")), service("web"), service("auth"))
CALLOUT = """\
apiVersion: zonewise.dev/v1alpha1
kind: CalloutPolicy
metadata:
  name: guard
  namespace: shop
spec:
  targetRefs:
  - {kind: HTTPRoute, name: admin}
  authorization:
    backendRefs:
    - {name: auth, port: 80}
"""
FOREIGN = """\
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: guard
  namespace: shop
spec:
  targetRefs:
  - {kind: HTTPRoute, name: admin}
  authorization:
    defaultAction: Deny
"""
BACKEND_TLS = """\
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  name: guard
  namespace: shop
spec:
  targetRefs:
  - {kind: Service, name: web}
  validation: {hostname: web.test, wellKnownCACertificates: System}
"""


def edit(old, new):
    return lambda text: text.replace(old, new, 1)


# With each, what becomes of a CalloutPolicy's route when there is no earlier version.
DAMAGE = {
    "tab": (edit("  name", "\tname"), "withheld"),
    "cut line": (lambda text: text[: text.index("name: ", text.index("targetRefs"))], "withheld"),
    "cut after the targets": (lambda text: text[: text.index("}\n") + 2], "closed"),
    "cut in a name": (
        lambda text: text.partition("{")[0] + "kind: HTTPRoute\n    name: ad",
        "withheld",
    ),
    "indented authorization": (
        lambda text: re.sub(r"\{(.*), (.*)\}\n(.*)\n", r"\1\n    \2\n  \3\n", text, count=1),
        "closed",
    ),
    "cut before the spec": (lambda text: text[: text.index("spec")], "withheld"),
    "cut in the kind": (lambda text: text[: text.index("Policy") + 3], "withheld"),
    "merge markers": (edit("spec:\n", "<<<<<<< HEAD\nspec:\n=======\n>>>>>>> b\n"), "withheld"),
    "Latin-1": (lambda text: "# caf\udce9\n" + text, "withheld"),
    "no separator": (lambda text: to_yaml(service("other")) + text, "withheld"),
    "kind's case": (edit("Policy", "policy"), "closed"),
    "kind's spelling": (edit("Policy", "Polcy"), "closed"),
    "version": (edit("/v1", "/v9"), "closed"),
    "no group": (lambda text: "apiVersion: v1\n" + text.partition("\n")[2], "closed"),
    "no apiVersion": (lambda text: text.partition("\n")[2], "closed"),
    "targetRef": (edit("targetRefs:\n  -", "targetRef:\n   "), "closed"),
    "outdented targets": (
        lambda text: re.sub(r"spec:\n  (.*)\n  (.*)", r"\1\n\2\nspec:", text),
        "closed",
    ),
    "targets twice": (lambda text: text + "  targetRefs: [{kind: Gateway, name: x}]", "withheld"),
    "a bad target too": (edit("}\n", "}\n  - {kind: Pod, name: x, port: 1}\n"), "closed"),
    "a nameless target too": (edit("}\n", "}\n  - {kind: Gateway}\n"), "withheld"),
    "outdented namespace": (edit("  namespace", "namespace"), "withheld"),
    "misspelt namespace": (edit("namespace", "namepsace"), "withheld"),
    "outdented authorization": (edit("  authorization", "authorization"), "closed"),
    "null authorization": (lambda text: text.partition("ization:")[0] + "ization:\n", "closed"),
    "misspelt authorization": (edit("authorization", "authorisation"), "closed"),
    "a list with no items": (
        lambda text: "kind: List\napiVersion: v1\nitem:\n- " + text.replace("\n", "\n  "),
        "withheld",
    ),
}

# An empty SecurityPolicy is how a route opts out of its Gateway's.
STILL_VALID = {"cut after the targets", "cut in a name"}


class Files:
    """A catalog and its graph, as a server holds them."""

    def __init__(self, directory, text, site=SITE):
        self._file = directory / "guard.yaml"
        self._write(text)
        (directory / "site.yaml").write_text(site)
        self.catalog = Catalog.of([directory])
        self.view = Graph(None, self.catalog.changes())

    def _write(self, text):
        self._file.write_bytes(text.encode(errors="surrogateescape"))

    def save(self, text):
        self._write(text)
        self.catalog.put(str(self._file), self.catalog.read(str(self._file)))
        self.view.apply(self.catalog.changes())
        return self

    @property
    def state(self):
        if withheld(self.view):
            return "withheld"
        if not envoy_routes(self.view)["*"][0].route:
            return "closed"
        return "authorized" if authorized(self.view, ADMIN) else "open"

    @property
    def has_error(self):
        problems = (*self.catalog.problems(), *all_problems(self.view))
        return any(each.severity is Severity.ERROR for each in problems)


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_callout_policy_never_opens_its_route(tmp_path, name):
    damage, expected = DAMAGE[name]
    running = Files(tmp_path, CALLOUT).save(damage(CALLOUT))
    assert (running.state, running.has_error) == ("authorized", True)

    assert Files(tmp_path, "# nothing yet").save(damage(CALLOUT)).state == expected
    restarted = Files(tmp_path, damage(CALLOUT))
    assert (restarted.state, restarted.has_error) == (expected, True)
    assert restarted.save(CALLOUT).state == "authorized"


@pytest.mark.parametrize("name", sorted(DAMAGE.keys() - STILL_VALID))
def test_a_damaged_foreign_policy_never_opens_its_route(tmp_path, name):
    damaged = DAMAGE[name][0](FOREIGN)
    assert Files(tmp_path, FOREIGN).save(damaged).state == "closed"
    assert Files(tmp_path, damaged).state in ("closed", "withheld")


@pytest.mark.parametrize(
    "name", [name for name in DAMAGE if "authorization" not in name and name != "cut in a name"]
)
def test_a_damaged_backend_tls_policy_never_means_plain_text(tmp_path, name):
    view = Files(tmp_path, DAMAGE[name][0](BACKEND_TLS)).view
    tls = tls_of(view, BackendName(Ref("Service", "shop", "web"), 80))
    assert withheld(view) or tls.trust in (Trust.NOBODY, Trust.SYSTEM)


def test_a_second_guard_that_is_damaged_from_the_start_is_not_taken_for_the_first(tmp_path):
    second = CALLOUT.replace("guard", "second").replace("  name", "\tname")
    assert Files(tmp_path, CALLOUT).save(f"{CALLOUT}---\n{second}").state == "withheld"


def test_rewriting_an_unreadable_guard_in_place_opens_nothing_meanwhile(tmp_path):
    files = Files(tmp_path, CALLOUT.replace("  name", "\tname"))
    assert files.catalog.missing_from(str(tmp_path / "guard.yaml"), None)  # so a server waits
    assert files.save("").state == "withheld"
    assert files.save("# withdrawn").state == "open"


def test_a_new_guard_applies_though_the_rest_of_its_file_is_broken(tmp_path):
    files = Files(tmp_path, to_yaml(service("other")))
    assert files.save(f"{CALLOUT}---\nkind: [Service").state == "authorized"


def test_what_stands_in_follows_the_targets_of_a_guard_that_stays_damaged(tmp_path):
    damaged = CALLOUT.replace("authorization", "authorisation")
    assert Files(tmp_path, damaged.replace("admin", "other")).save(damaged).state == "closed"


@pytest.mark.parametrize(
    "text",
    [
        "# no CalloutPolicy here\nkind: Service\n\tspec: {}",
        "kind: BackendTrafficPolicy\n\tspec: {}",
        "kind: LocalityPolicy\nspec: {targetRefs: [",
        CALLOUT.replace("authorization", "accessLog").replace("80", "eighty"),
    ],
)
def test_other_damage_holds_nothing_back(tmp_path, text):
    files = Files(tmp_path, text)
    assert (files.state, files.has_error) == ("open", True)


@pytest.mark.parametrize(
    "lines",
    [
        "  annotations:\n  zonewise.dev/requires-authorization: 'true'\n",
        "annotations:\n  zonewise.dev/requires-authorization: 'true'\n",
        "  anotations:\n    zonewise.dev/requires-authorization: 'true'\n",
    ],
)
def test_a_misplaced_annotation_still_closes(tmp_path, lines):
    edge = to_yaml(gateway()).replace("spec:", f"{lines}spec:")
    files = Files(tmp_path, edge, site="")
    assert files.has_error
    assert list(closed_listeners(files.view, EDGE)) == ["http"]


def test_a_gateway_whose_client_validation_is_outdented_is_not_served(tmp_path):
    validation = {"caCertificateRefs": [{"kind": "ConfigMap", "name": "ca"}]}
    edge = gateway() | {"tls": {"frontend": {"default": {"validation": validation}}}}
    files = Files(tmp_path, to_yaml(edge), site="")
    assert files.has_error
    assert not files.view.all(Gateway)
