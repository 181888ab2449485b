"""The manual's login with oauth2-proxy, through a real Envoy. The identity provider is a mock."""

import json
import re
import shlex
import subprocess
import time
from base64 import urlsafe_b64encode
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import ClientSession, CookieJar, web
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from e2e.api import ROOT
from tests.support.envoy import Envoy, own_address
from tests.support.gateways import PORT, backend, http_route, rule
from tests.support.objects import gateway
from tests.support.pods import FaultyPod, Pods
from tests.support.server import Server, eventually
from tests.support.traffic import send, wait_for_answer

PROGRAM = ROOT / ".cache/oauth2-proxy-7.15.1/bin/oauth2-proxy"
SECTION = (ROOT / "docs/guards.md").read_text().partition("### Logging in with OIDC")[2]
POLICY, COMMAND = re.findall(r"```\w+\n(.*?)```", SECTION, re.DOTALL)[:2]
USER = "user@example.com"


def encoded(data):
    return urlsafe_b64encode(data).rstrip(b"=").decode()


class Provider(FaultyPod):
    """An OpenID provider that logs everyone in at once."""

    key = rsa.generate_private_key(65537, 2048)

    @property
    def issuer(self):
        return f"http://{self.address}:{self.port}"

    def token(self, key=key):
        claims = {"iss": self.issuer, "aud": "shop", "sub": "1", "email": USER}
        parts = ({"alg": "RS256"}, claims | {"exp": int(time.time()) + 3600})
        signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{encoded(key.sign(signed.encode(), padding.PKCS1v15(), SHA256()))}"

    async def answer(self, request):
        if request.path == "/authorize":
            back = request.query["redirect_uri"]
            raise web.HTTPFound(f"{back}?code=1&state={request.query['state']}")
        modulus = encoded(self.key.public_key().public_numbers().n.to_bytes(256))
        documents = {
            "/.well-known/openid-configuration": {
                "issuer": self.issuer,
                "authorization_endpoint": f"{self.issuer}/authorize",
                "token_endpoint": f"{self.issuer}/token",
                "jwks_uri": f"{self.issuer}/keys",
                "id_token_signing_alg_values_supported": ["RS256"],
            },
            "/keys": {"keys": [{"kty": "RSA", "alg": "RS256", "n": modulus, "e": "AQAB"}]},
            "/token": {"access_token": "1", "token_type": "Bearer", "id_token": self.token()},
        }
        return web.json_response(documents[request.path])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        pods = stack.enter_context(Pods())
        admin = pods.add("admin", "zone-a")
        provider = Provider(pods, "provider", "", own_address(), 8080)
        authorizer = SimpleNamespace(address=own_address(), port=4180, zone="zone-a")
        server = Server(
            tmp_path_factory.mktemp("login"),
            gateway(),
            http_route("admin", rule("admin")),
            *backend("admin", admin),
            *backend("oauth2-proxy", authorizer),
            yaml.safe_load(POLICY),
        )
        stack.enter_context(server)
        envoy = stack.enter_context(Envoy(server.address, gateway="shop/edge", zone="zone-a"))
        # The last of a repeated flag wins. This site has no TLS.
        command = [PROGRAM, *shlex.split(COMMAND.replace("\\\n", " "))[1:]]
        command += [f"--http-address={authorizer.address}:4180", "--cookie-secure=false"]
        command += [f"--oidc-issuer-url={provider.issuer}"]
        command += [f"--redirect-url={envoy.url(PORT, '/oauth2/callback')}"]
        secrets = {"OAUTH2_PROXY_CLIENT_SECRET": "test", "OAUTH2_PROXY_COOKIE_SECRET": "t" * 32}
        process = stack.enter_context(subprocess.Popen(command, env=secrets))
        stack.callback(process.kill)
        eventually(lambda: send(f"http://{authorizer.address}:4180/ping").ok)
        wait_for_answer(envoy.url(PORT), lambda answer: answer.status == 302)
        yield SimpleNamespace(url=envoy.url(PORT, "/orders?page=2"), admin=admin, provider=provider)


async def test_a_browser_logs_in_and_the_backend_learns_who(site):
    claiming = {"x-auth-request-email": "someone-else@example.com"}
    async with ClientSession(cookie_jar=CookieJar(unsafe=True), headers=claiming) as browser:
        for redirects in (3, 0):
            async with browser.get(site.url) as response:
                assert (response.status, len(response.history)) == (200, redirects)
            seen = site.admin.seen[-1]
            assert seen.path == "/orders?page=2"
            assert seen.headers.getall("x-auth-request-email") == [USER]


def test_a_bearer_token_passes_only_with_the_providers_signature(site):
    def bearing(token):
        return send(site.url, headers={"authorization": f"Bearer {token}"})

    assert bearing(site.provider.token()).pod == "admin"
    before = site.admin.requests
    assert not bearing(site.provider.token(rsa.generate_private_key(65537, 2048))).ok
    assert send(site.url).status == 302
    assert site.admin.requests == before
