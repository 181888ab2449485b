"""The options with which `serve` makes things in a cluster: proxies and certificates."""

import re
from dataclasses import dataclass
from typing import Annotated

from typer import BadParameter

from xds.cli.options import Inputs, option
from xds.cli.serve_options import SecurityOptions, address
from xds.model.address import Address
from xds.model.certificates import Issuing
from xds.model.envoy_gateway import Patching
from xds.model.fleet import Provisioning
from xds.model.identity import PEER_NAME
from xds.model.ref import Ref

_DNS_NAME = r"[a-z0-9][-a-z0-9.]{0,252}"
_SECRET = re.compile(rf"([a-z0-9][-a-z0-9]{{0,62}})/({_DNS_NAME})")
_DAYS = Issuing(Ref("", "", ""), ()).days


@dataclass(frozen=True)
class IssuerOptions:
    tls_issuer: Annotated[
        str,
        option(
            "--tls-issuer",
            "Issue and renew our certificate with the CA in this Secret, which is made if absent.",
            metavar="NS/NAME",
        ),
    ] = ""
    tls_names: Annotated[
        list[str] | None,
        option("--tls-name", "A DNS name of that certificate. Repeatable.", metavar="NAME"),
    ] = None
    tls_clients: Annotated[
        list[str] | None,
        option(
            "--tls-issue",
            "Also keep a certificate with these DNS names in this Secret. Repeatable.",
            metavar="NS/NAME=DNSNAME,...",
        ),
    ] = None
    tls_days: Annotated[
        int, option("--tls-days", "The life of what is issued.", min=1, max=100_000)
    ] = _DAYS

    def issuing(self, inputs: Inputs, security: SecurityOptions) -> Issuing | None:
        if not self.tls_issuer:
            if self != IssuerOptions():
                raise BadParameter("--tls-name, --tls-issue and --tls-days need --tls-issuer")
            return None
        if not (inputs.kubernetes and self.tls_names):
            raise BadParameter("needs --kubernetes and --tls-name", param_hint="--tls-issuer")
        if security != SecurityOptions():
            raise BadParameter("give one of --tls-issuer, --tls-cert and --insecure")
        authority = _secret("--tls-issuer", self.tls_issuer)
        clients: dict[Ref, tuple[str, ...]] = {}
        for text in self.tls_clients or ():
            secret, _, names = text.partition("=")
            if (ref := _secret("--tls-issue", secret)) in (authority, *clients):
                raise BadParameter(f"{ref} is named twice", param_hint="--tls-issue")
            clients[ref] = _names("--tls-issue", names.split(","))
        own = _names("--tls-name", [*self.tls_names, PEER_NAME])
        return Issuing(authority, own, clients, self.tls_days)


@dataclass(frozen=True)
class ProvisionOptions:
    provision: Annotated[
        str,
        option(
            "--provision",
            "Run proxies for each Gateway. They find us at this address.",
            metavar="HOST:PORT",
        ),
    ] = ""
    patch_server: Annotated[
        str,
        option(
            "--envoy-gateway-server",
            "With --envoy-gateway, the address at which its proxies find us.",
            metavar="HOST:PORT",
        ),
    ] = ""
    patch_owner: Annotated[
        str,
        option(
            "--envoy-gateway-owner",
            "Kubernetes deletes our patch policies together with this ClusterRole.",
            metavar="NAME",
        ),
    ] = ""
    token_listen: Annotated[
        str,
        option(
            "--token-listen",
            "With TLS, the xDS port of those proxies, which have tokens in place of certificates.",
            metavar="HOST:PORT",
        ),
    ] = ""

    def token_address(self, tls: bool) -> Address | None:
        if bool(self.token_listen) != bool((self.provision or self.patch_server) and tls):
            raise BadParameter(
                "--token-listen goes with --provision and TLS, which need it."
                " So do --envoy-gateway and TLS"
            )
        return address("--token-listen", self.token_listen) if self.token_listen else None

    def provisioning(self, inputs: Inputs) -> Provisioning | None:
        if not self.provision:
            return None
        if not inputs.kubernetes:
            raise BadParameter("needs --kubernetes", param_hint="--provision")
        return Provisioning(_reachable("--provision", self.provision))

    def patching(self, inputs: Inputs) -> Patching | None:
        if bool(inputs.envoy_gateway) != bool(self.patch_server):
            raise BadParameter("--envoy-gateway and --envoy-gateway-server need each other")
        if not self.patch_server:
            return None
        return Patching(_reachable("--envoy-gateway-server", self.patch_server), self.patch_owner)


def _reachable(flag: str, text: str) -> Address:
    server = address(flag, text)
    if server.host in ("0.0.0.0", "::") or not server.port:
        raise BadParameter(f"a proxy cannot connect to {text!r}", param_hint=flag)
    return server


def _secret(flag: str, text: str) -> Ref:
    if not (match := _SECRET.fullmatch(text)):
        raise BadParameter(f"{text!r} is not a Secret's NAMESPACE/NAME", param_hint=flag)
    return Ref("Secret", match[1], match[2])


def _names(flag: str, names: list[str]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(rf"(\*\.)?{_DNS_NAME}", name, re.IGNORECASE | re.ASCII):
            raise BadParameter(f"{name!r} is not a DNS name", param_hint=flag)
    return tuple(dict.fromkeys(names))
