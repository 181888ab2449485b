"""Who may read what on the admin port, which has no authentication."""

from ipaddress import ip_address

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from msgspec import Struct
from yarl import URL

from xds.admin.replies import failure

_FOR_EVERYONE = frozenset({"/healthz", "/readyz", "/metrics"})


class Access(Struct, frozen=True):
    open: bool = False  # the page and the JSON views are served off loopback too
    host_names: frozenset[str] = frozenset()  # in lower case, beside `localhost` and IP addresses

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._knows(request.headers.get(hdrs.HOST, "")):
            cause = "this host name is not ours: use an IP address, or give serve --admin-host NAME"
            raise failure(web.HTTPMisdirectedRequest, cause)
        if not (self.open or request.path in _FOR_EVERYONE or _over_loopback(request)):
            cause = (
                "only probes and metrics are served off loopback:"
                " use kubectl port-forward, or give serve --admin-open"
            )
            raise failure(web.HTTPForbidden, cause)
        return await handler(request)

    def _knows(self, authority: str) -> bool:
        """Whether a `Host` header names this server.

        A web page can point its own name at our address, and then read us as its own origin.
        """
        try:
            name = host_name(authority or "localhost")  # HTTP/1.0 has no Host
            if name not in self.host_names and name != "localhost":
                ip_address(name)
        except ValueError:
            return False
        return True


def host_name(authority: str) -> str:
    """The host of HOST[:PORT], in lower case and with no last dot. Raises ValueError."""
    return (URL.build(authority=authority).raw_host or "").removesuffix(".")


def _over_loopback(request: web.Request) -> bool:
    """Whether a request came over loopback.

    Both ends count: a mesh's sidecar passes other pods' requests on from a loopback address.
    """
    ends = (request.get_extra_info(end) for end in ("sockname", "peername"))
    return all(end and ip_address(end[0]).is_loopback for end in ends)
