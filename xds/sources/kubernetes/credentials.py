"""Where the API server is and who we are: from a kubeconfig, or from the pod."""

import asyncio
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from xds.kube.token import unverified_claims
from xds.sources.http import proxy_for
from xds.sources.kubernetes.errors import ClusterError
from xds.sources.kubernetes.kubeconfig import Kubeconfig

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PLUGIN_TIMEOUT = 120  # a plugin may wait for a person to log in
_EXPIRY_MARGIN = 10
_POD_TOKEN_REREAD = 60  # the kubelet replaces a token minutes before it expires


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    namespace: str  # the pod's, the context's or the service account's
    expires: float  # as time.time()
    # All that open connections depend on. A new token alone needs no new ones.
    transport: tuple[object, ...]

    @property
    def expired(self) -> bool:
        return time.time() > self.expires - _EXPIRY_MARGIN

    @property
    def headers(self) -> dict[str, str]:
        token = self.configuration.api_key.get("BearerToken")
        return {"Authorization": token.strip()} if token else {}

    @property
    def anonymous(self) -> bool:
        return not self.headers and not self.configuration.cert_file


async def load_credentials(kubeconfig: Path | None) -> Credentials:
    """Tries the given file, $KUBECONFIG, the pod's service account, then ~/.kube/config."""
    files = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    in_pod = not files and "KUBERNETES_SERVICE_HOST" in os.environ
    files = files or os.path.expanduser("~/.kube/config")
    origin = "the pod's service account" if in_pod else f"kubeconfig {files}"
    if not in_pod and not any(map(os.path.exists, files.split(os.pathsep))):
        raise ClusterError(f"{origin}: no such file")
    try:
        async with asyncio.timeout(_PLUGIN_TIMEOUT):
            return await _load(None if in_pod else files)
    except TimeoutError as error:
        raise ClusterError(f"{origin}: its plugin gave no answer in {_PLUGIN_TIMEOUT} s") from error
    # The loader checks little, and lets through whatever a malformed file causes.
    except Exception as error:
        raise ClusterError(f"{origin}: {error}") from error


async def _load(files: str | None) -> Credentials:
    settings = Configuration()
    settings.connection_pool_maxsize = 0  # each watch keeps a connection
    settings.disable_strict_ssl_verification = True  # kubectl accepts older cluster CAs too
    impersonation: tuple[tuple[str, str], ...] = ()
    if files is None:
        config.load_incluster_config(settings, try_refresh_token=False)
        expires = time.time() + _POD_TOKEN_REREAD
        namespace = _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else ""
    else:
        loader = Kubeconfig(files)
        await loader.load_and_set(settings)
        namespace = loader.current_context["context"].get("namespace") or _account_namespace(
            settings.api_key.get("BearerToken", "")
        )
        expires, impersonation = loader.expires, tuple(loader.impersonation)
    settings.proxy = settings.proxy or proxy_for(settings.host)
    if settings.proxy and not settings.proxy.startswith(("http://", "https://")):
        raise ValueError("only an http:// or https:// proxy is supported")
    # The proxy is chosen already, and the environment must not add a login from ~/.netrc.
    settings.client_session_kwargs = {"trust_env": False, "headers": impersonation}
    pems = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
    transport = (settings.host, settings.proxy, *(pem and Path(pem).read_bytes() for pem in pems))
    return Credentials(settings, namespace or "default", expires, (*transport, impersonation))


def _account_namespace(token: str) -> str:
    """The namespace in a service account's token, or empty for another token."""
    claims = unverified_claims(token)
    match = re.fullmatch(r"system:serviceaccount:([^:]+):.+", claims.sub) if claims else None
    return match[1] if match else ""
