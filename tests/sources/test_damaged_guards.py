"""No damage to a guard's file opens what it guards, in a running server or in a new one."""

import re

import pytest

from tests.support.gateways import envoy_routes, http_route, rule
from tests.support.objects import endpoint, endpoint_slice, gateway, service, to_yaml
from xds.graph.graph import Graph
from xds.kube.core import EndpointSlice, Service
from xds.model.backend import BackendName
from xds.model.cluster import Trust
from xds.model.ref import Ref
from xds.sources.files import Catalog
from xds.sources.files.hold import Hold
from xds.translate.backends.tls import tls_of
from xds.translate.guards.closing import authorized
from xds.translate.guards.withholding import withheld

ADMIN = Ref("HTTPRoute", "shop", "admin")
WEB = BackendName(Ref("Service", "shop", "web"), 80)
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


DAMAGE = {
    "tab": edit("  name", "\tname"),
    "cut line": lambda text: text[: text.index("name: ", text.index("targetRefs"))],
    "cut after the targets": lambda text: text[: text.index("}\n") + 2],
    "cut in a name": lambda text: text.partition("{")[0] + "kind: HTTPRoute\n    name: ad",
    "indented authorization": lambda text: re.sub(
        r"\{(.*), (.*)\}\n(.*)\n", r"\1\n    \2\n  \3\n", text, count=1
    ),
    "cut before the spec": lambda text: text[: text.index("spec")],
    "cut in the kind": lambda text: text[: text.index("Policy") + 3],
    "merge markers": edit("spec:\n", "<<<<<<< HEAD\nspec:\n=======\n>>>>>>> b\n"),
    "Latin-1": lambda text: "# caf\udce9\n" + text,
    "no separator": lambda text: to_yaml(service("other")) + text,
    "kind's case": edit("Policy", "policy"),
    "kind's spelling": edit("Policy", "Polcy"),
    "version": edit("/v1", "/v9"),
    "no group": lambda text: "apiVersion: v1\n" + text.partition("\n")[2],
    "no apiVersion": lambda text: text.partition("\n")[2],
    "targetRef": edit("targetRefs:\n  -", "targetRef:\n   "),
    "outdented targets": lambda text: re.sub(r"spec:\n  (.*)\n  (.*)", r"\1\n\2\nspec:", text),
    "targets twice": lambda text: text + "  targetRefs: [{kind: Gateway, name: x}]",
    "a bad target too": edit("}\n", "}\n  - {kind: Pod, name: x, port: 1}\n"),
    "a nameless target too": edit("}\n", "}\n  - {kind: Gateway}\n"),
    "outdented namespace": edit("  namespace", "namespace"),
    "misspelt namespace": edit("namespace", "namepsace"),
    "outdented authorization": edit("  authorization", "authorization"),
    "null authorization": lambda text: text.partition("ization:")[0] + "ization:\n",
    "misspelt authorization": edit("authorization", "authorisation"),
    "a list with no items": lambda text: (
        "kind: List\napiVersion: v1\nitem:\n- " + text.replace("\n", "\n  ")
    ),
    "no namespace": edit("  namespace: shop\n", ""),
    "another name": lambda text: re.sub(r"name: (admin|web)}", "name: gone}", text),
    "target's kind": lambda text: text.replace("{kind: Service", "{kind: Servce").replace(
        "HTTPRoute", "GRPCRoute"
    ),
    "group's spelling": lambda text: re.sub(r"\.(io|dev)/", ".oi/", text),
}

# An empty SecurityPolicy is how a route opts out of its Gateway's.
STILL_VALID = {"cut after the targets"}
# Another project's policy is read in any version, with one target, and with any kind of target.
STILL_READ = {"version", "targetRef", "a bad target too"}


class Files:
    """A catalog and its graph, as a server holds them."""

    def __init__(self, directory, text, site=SITE, alone=True):
        self._directory = directory
        self._write(text, "guard.yaml")
        self._write(site, "site.yaml")
        self.catalog, self._hold = Catalog.of([directory], alone=alone), Hold()
        self.view = Graph(None, self._changes())

    def _write(self, text, file):
        (self._directory / file).write_bytes(text.encode(errors="surrogateescape"))

    def _changes(self):
        return self._hold.released(self.catalog.changes(), self.catalog.faulty_files())

    def save(self, text, file="guard.yaml"):
        self._write(text, file)
        name = str(self._directory / file)
        self.catalog.put(name, self.catalog.read(name))
        self.view.apply(self._changes())
        return self

    @property
    def state(self):
        if withheld(self.view):
            return "withheld"
        if not envoy_routes(self.view)["*"][0].route:
            return "closed"
        if (tls := tls_of(self.view, WEB)) and tls.trust is Trust.SYSTEM:
            return "encrypted"
        return "authorized" if authorized(self.view, ADMIN) else "open"

    @property
    def blamed(self):
        return [problem.origin.rpartition("/")[2] for problem in self._hold.problems]


GUARDS = {"authorized": CALLOUT, "closed": FOREIGN, "encrypted": BACKEND_TLS}
CASES = [
    (state, name)
    for state in GUARDS
    for name in DAMAGE
    if state == "authorized" or ("authorization" not in name and name not in STILL_VALID)
    if state != "closed" or name not in STILL_READ
]


@pytest.mark.parametrize(("state", "name"), CASES)
def test_a_damaged_guard_keeps_the_last_good_state_or_withholds_all(tmp_path, state, name):
    good, damaged = GUARDS[state], DAMAGE[name](GUARDS[state])
    running = Files(tmp_path, good).save(damaged)
    assert (running.state, running.blamed) == (state, ["guard.yaml"])

    restarted = Files(tmp_path, damaged)
    assert (restarted.state, restarted.blamed) == ("withheld", ["guard.yaml"])
    assert (restarted.save(good).state, restarted.blamed) == (state, [])


@pytest.mark.parametrize("name", [x for x in DAMAGE if "authorization" in x or x in STILL_READ])
def test_a_foreign_policy_that_can_still_be_read_still_closes(tmp_path, name):
    assert Files(tmp_path, DAMAGE[name](FOREIGN)).state in ("closed", "withheld")


def test_a_new_route_waits_for_a_guard_that_was_never_readable(tmp_path):
    files = Files(tmp_path, "# nothing yet", site=to_yaml(gateway(), service("web")))
    files.save(DAMAGE["tab"](CALLOUT)).save(SITE, "site.yaml")
    assert not any(envoy_routes(files.view).values())
    assert files.save(CALLOUT).state == "authorized"


def test_rewriting_an_unreadable_guard_in_place_opens_nothing_meanwhile(tmp_path):
    files = Files(tmp_path, DAMAGE["tab"](CALLOUT))
    assert files.catalog.missing_from(str(tmp_path / "guard.yaml"), None)  # so a server waits
    assert files.save("").state == "withheld"
    assert files.save("# withdrawn").state == "open"


@pytest.mark.parametrize("guard", GUARDS.values())
def test_two_guards_of_one_name_must_be_the_same(tmp_path, guard):
    other = guard.replace("HTTPRoute, name: admin", "Gateway, name: edge").replace("web}", "auth}")
    assert Files(tmp_path, f"{guard}---\n{other}").state == "withheld"
    assert Files(tmp_path, f"{guard}---\n{guard}").blamed == []


@pytest.mark.parametrize("guard", [FOREIGN, BACKEND_TLS])
def test_a_section_that_does_not_exist_is_a_missing_target(tmp_path, guard):
    assert Files(tmp_path, guard.replace("}", ", sectionName: htp}", 1)).state == "withheld"


def test_a_policy_that_selects_by_labels_and_has_lost_its_namespace_withholds(tmp_path):
    selecting = FOREIGN.replace("targetRefs", "targetSelectors").replace(", name: admin", "")
    assert Files(tmp_path, selecting).state == "closed"
    assert Files(tmp_path, DAMAGE["no namespace"](selecting)).state == "withheld"


def test_beside_a_cluster_a_target_need_not_be_in_the_files(tmp_path):
    assert Files(tmp_path, CALLOUT, site="", alone=False).blamed == []


@pytest.mark.parametrize(
    "text",
    [
        BACKEND_TLS.replace("BackendTLSPolicy", "BackendLBPolicy").replace("/v1", "/v1alpha2"),
        CALLOUT.replace("authorization", "accessLog").replace("admin", "gone"),
        FOREIGN.replace("SecurityPolicy", "BackendTrafficPolicy").replace("admin", "gone"),
    ],
)
def test_a_well_formed_policy_that_guards_nothing_holds_nothing_back(tmp_path, text):
    files = Files(tmp_path, text)
    assert (files.state, files.blamed, tls_of(files.view, WEB)) == ("open", [], None)


@pytest.mark.parametrize(
    "lines",
    [
        "  annotations:\n  zonewise.dev/requires-authorization: 'true'\n",
        "annotations:\n  zonewise.dev/requires-authorization: 'true'\n",
        "  anotations:\n    zonewise.dev/requires-authorization: 'true'\n",
        "tls: {frontend: {default: {validation: {caCertificateRefs: []}}}}\n",
    ],
)
def test_a_gateways_own_guard_that_is_out_of_place_is_an_error(tmp_path, lines):
    edge = to_yaml(gateway()).replace("spec:", f"{lines}spec:")
    assert Files(tmp_path, edge, site="").state == "withheld"


def pods(address, port="http"):
    return to_yaml(endpoint_slice("web", [endpoint(address)]) | {"ports": [{"name": port}]})


def addresses(files):
    return [x.addresses[0] for each in files.view.all(EndpointSlice) for x in each.endpoints]


@pytest.mark.parametrize("first", ["", "---\nkind: ["])
def test_endpoints_flow_during_a_hold_even_from_the_file_that_has_the_error(tmp_path, first):
    files = Files(tmp_path, pods("192.0.2.1") + first)
    assert addresses(files.save(pods("192.0.2.2") + "---\nkind: [")) == ["192.0.2.2"]
    assert addresses(files.save("\t" + pods("192.0.2.3"))) == ["192.0.2.2"]


def test_a_renamed_port_waits_for_its_service(tmp_path):
    files = Files(tmp_path, pods("192.0.2.1")).save("kind: [", "site.yaml")
    assert addresses(files.save(pods("192.0.2.2", port="web"))) == ["192.0.2.1"]
    assert addresses(files.save(SITE, "site.yaml")) == ["192.0.2.2"]


def test_with_no_good_state_a_service_waits_for_its_slices(tmp_path):
    files = Files(tmp_path, "\t" + pods("192.0.2.1"))
    assert not files.view.all(Service)
    files.save(pods("192.0.2.1") + "---\nkind: [")
    assert [each.metadata.name for each in files.view.all(Service)] == ["web"]
