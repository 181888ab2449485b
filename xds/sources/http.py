"""HTTP requests of the commands, and the choice of a proxy for them and for Kubernetes."""

import asyncio
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from msgspec import Struct

_MOST_BYTES = 256 << 20


class NoReply(Exception):
    """The cause, in words that can follow "cannot reach ADDRESS: "."""


class Reply(Struct, frozen=True):
    status: int
    reason: str
    is_json: bool
    body: bytes


def get(url: str, query: Mapping[str, object], timeout: float, authorization: str = "") -> Reply:
    """Sends a GET and waits for the whole reply, whatever its status. Raises NoReply."""
    return asyncio.run(_get(f"{url}?{urlencode(query, doseq=True)}", timeout, authorization))


async def _get(url: str, timeout: float, authorization: str) -> Reply:
    import aiohttp  # only here, since most runs of a command send no request

    headers = {"Authorization": authorization} if authorization else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
            session.get(url, headers=headers, proxy=proxy_for(url)) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MOST_BYTES:
                    raise NoReply(f"it answered with more than {_MOST_BYTES >> 20} MiB")
            is_json = response.content_type == "application/json"
            return Reply(response.status, response.reason or "", is_json, bytes(body))
    except TimeoutError:
        raise NoReply(f"no answer within {timeout:g} s") from None
    except (aiohttp.ClientResponseError, aiohttp.ServerDisconnectedError):
        raise NoReply("it does not answer in HTTP") from None
    except aiohttp.InvalidURL:
        raise NoReply("the address, or that of its proxy, is not valid") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NoReply(str(error)) from None


def proxy_for(server: str) -> str | None:
    """Picks a URL's proxy by HTTPS_PROXY, HTTP_PROXY and NO_PROXY, with ranges as in Go."""
    url, proxies = urlsplit(server), getproxies_environment()
    proxy = proxies.get(url.scheme)
    if not proxy or url.hostname == "localhost":
        return None
    exempt = proxies.get("no", "").replace(" ", "").split(",")
    port = url.port or (443 if url.scheme == "https" else 80)
    names = {"no": ",".join(each.removeprefix("*") for each in exempt)}
    if "*" in exempt or proxy_bypass_environment(f"{url.hostname}:{port}", names):
        return None
    if any(_within(url.hostname or "", each) for each in ("127.0.0.0/8", "::1", *exempt)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:  # either is a name
        return False
