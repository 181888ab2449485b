"""A kubeconfig and the proxy variables mean what they mean to kubectl."""

import json
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from xds.sources.http import proxy_for
from xds.sources.kubernetes.client import Client
from xds.sources.kubernetes.errors import ClusterError

VERSION = "client.authentication.k8s.io/v1"
PROXY = "http://127.0.0.1:3128"


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def api():
    """Answers with the headers that it was sent."""

    async def echo(request):
        return web.json_response([[*each] for each in request.headers.items()])

    async with RawTestServer(echo) as server:
        yield str(server.make_url(""))


def kubeconfig(file, server, user, name="main"):
    content = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": user}],
    }
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))
    return file


def plugin(file, token):
    answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": token}}
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\necho '{json.dumps(answer)}'\n")
    file.chmod(0o755)


async def identity(config):
    async with Client(config) as client:
        headers = json.loads(await client.request("get", "/version"))
    return [f"{n}: {value}" for n, value in headers if n.startswith(("Authoriz", "Impersonate"))]


async def test_impersonation_is_sent(api, tmp_path):
    user = {"token": "t", "as": "jo", "as-uid": "7", "as-groups": ["a", "b"]}
    user["as-user-extra"] = {"example.com/scope": ["view"]}
    assert sorted(await identity(kubeconfig(tmp_path / "config", api, user))) == [
        "Authorization: Bearer t",
        "Impersonate-Extra-example.com%2Fscope: view",
        "Impersonate-Group: a",
        "Impersonate-Group: b",
        "Impersonate-Uid: 7",
        "Impersonate-User: jo",
    ]


async def test_a_relative_plugin_is_found_beside_the_kubeconfig(api, tmp_path, monkeypatch):
    plugin(tmp_path / "login", "of the working directory")
    plugin(tmp_path / "kube/login", "right")
    monkeypatch.chdir(tmp_path)
    user = {"exec": {"apiVersion": VERSION, "command": "./login"}}
    config = kubeconfig(tmp_path / "kube/config", api, user)
    assert await identity(config) == ["Authorization: Bearer right"]
    kubeconfig(config, api, user | {"token": "static"})
    assert await identity(config) == ["Authorization: Bearer static"]


async def test_of_several_files_the_first_names_the_context(api, tmp_path, monkeypatch):
    files = [kubeconfig(tmp_path / name, api, {"token": name}, name) for name in ("one", "two")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert await identity(None) == ["Authorization: Bearer one"]


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"exec": {"apiVersion": VERSION, "command": "./gone"}}, "cannot run its plugin .*gone"),
        ({"exec": {"apiVersion": VERSION, "command": "false"}}, "process returned 1"),
        ({"token": "t", "as-groups": ["a"]}, "need `as`"),
    ],
)
async def test_it_refuses_to_go_on_as_somebody_else(api, tmp_path, user, cause):
    with pytest.raises(ClusterError, match=cause):
        await identity(kubeconfig(tmp_path / "config", api, user))


@pytest.mark.parametrize(
    ("host", "exempt", "direct"),
    [
        ("192.0.2.1", "198.51.100.0/24, 192.0.2.0/25", True),
        ("192.0.2.200", "192.0.2.0/25", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("192.0.2.1:6443", "192.0.2.1:6443", True),
        ("192.0.2.1:6443", "192.0.2.1:443", False),
        ("api.corp.test", "192.0.2.0/24,.corp.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("api.notcorp.test", "corp.test", False),
        ("api.corp.test", "other.test,*", True),
        ("api.corp.test", "", False),
        ("127.0.0.1:6443", "", True),
    ],
)
def test_no_proxy(monkeypatch, host, exempt, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(f"https://{host}") == (None if direct else PROXY)
