"""The connected proxies, as the page and the metrics count them."""

from collections.abc import Collection, Iterator

from xds.server.connection import Connection


class OnePerProxy(Collection[Connection]):
    """Every stream, but of a proxy with one for each cluster only that in the worst state."""

    def __init__(self, connections: Collection[Connection]) -> None:
        self._connections = connections

    def __contains__(self, connection: object) -> bool:
        return connection in self._connections

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __iter__(self) -> Iterator[Connection]:
        proxies: dict[object, list[Connection]] = {}
        for each in self._connections:
            key = (each.proxy.cluster, each.proxy.id) if each.one_of_many else each
            proxies.setdefault(key, []).append(each)
        return iter([max(x, key=_trouble) if len(x) > 1 else x[0] for x in proxies.values()])


def _trouble(connection: Connection) -> tuple[bool, bool]:
    stream = connection.stream
    return any(each.rejected for each in stream.subscriptions.values()), not stream.in_sync
