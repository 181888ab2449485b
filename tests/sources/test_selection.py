"""`--namespace` and `--selector` on files."""

import pytest
from typer.testing import CliRunner

from tests.support.guards import foreign, with_metadata
from tests.support.objects import endpoint_slice, node, service, to_yaml
from xds.cli import application
from xds.sources.files import Catalog
from xds.sources.kubernetes.scope import Scope, Selector

WEB = with_metadata(service("web"), labels={"team": "shop"})
REST = (
    endpoint_slice("web", []),
    service("db", "data"),
    endpoint_slice("db", [], namespace="data"),
    node("a1", "zone-a"),
)


def shown(catalog):
    return {change.key[1]: change.value is not None for change in catalog.changes()}


@pytest.mark.parametrize(
    "scope", [Scope.parse(["team=shop"]), Scope.parse(["Service:team"]), Scope.parse([], ["shop"])]
)
def test_a_slice_goes_with_its_service_and_nodes_stay(tmp_path, scope):
    (tmp_path / "a.yaml").write_text(to_yaml(WEB, *REST))
    assert set(shown(Catalog.of([tmp_path], scope))) == {"web", "web-1", "a1"}


def test_a_service_that_loses_its_label_goes_and_takes_its_slices(tmp_path):
    (tmp_path / "rest.yaml").write_text(to_yaml(*REST))
    (file := tmp_path / "web.yaml").write_text(to_yaml(WEB))
    catalog = Catalog.of([tmp_path], Scope.parse(["team=shop"]))
    shown(catalog)
    file.write_text(to_yaml(service("web")))
    catalog.put(str(file), catalog.read(str(file)))
    assert shown(catalog) == {"web": False, "web-1": False}


def test_other_namespaces_are_not_checked_but_a_root_namespace_is_read(tmp_path):
    broken = service("db", "data", ports="none")
    mesh_wide = foreign("AuthorizationPolicy", namespace="mesh")
    (tmp_path / "a.yaml").write_text(to_yaml(WEB, broken, mesh_wide))
    flags = ["-f", str(tmp_path), "--namespace=shop", "--root-namespace=mesh"]
    result = CliRunner().invoke(application(), ["check", *flags])
    assert (result.exit_code, result.output) == (0, "2 objects read: 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("app=web,count>2", True),
        ("app == web, !old", True),
        ("app!=web", False),
        ("tier!=web", True),
        ("app in (db, web),count<3", False),
        ("app in(web)", True),
        ("app notin (web)", False),
        ("tier notin (web)", True),
        ("blank=", True),
        ("tier=", False),
        ("app>1", False),
        ("index", False),
    ],
)
def test_selectors_match_as_in_kubernetes(selector, matches):
    assert Selector.parse(selector).matches({"app": "web", "count": "3", "blank": ""}) == matches
