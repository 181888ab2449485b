"""How a state-of-the-world Envoy keeps clusters that only an earlier server knew.

A list of clusters is complete, so leaving one out removes it while the proxy's routes still use
it. We cannot send it as it was, since replicas store nothing. But Envoy serves from a cluster's
last version for as long as the next one warms. So we send a stand-in that never ends warming.

The proxy tells us the names: those of EDS clusters in its request for assignments, and the others
in the version of its clusters, where the earlier server put them.
"""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable

from xds.model.resource import Resource, version_of
from xds.render.wire import integer, nested, text

# Envoy keeps a copy of the version for each cluster. This much holds some 300 names.
_LONGEST_NOTE = 2048
_LONGEST_NAMES = 1 << 16  # bytes, unpacked

# ConfigSource: ads, initial_fetch_timeout of 0 (wait for ever), resource_api_version V3.
_NEVER_ANSWERED = nested(3, b"") + nested(4, b"") + integer(6, 2)
# Cluster: type EDS, eds_cluster_config.eds_config.
_WARMS_FOR_EVER = integer(2, 3) + nested(3, nested(1, _NEVER_ANSWERED))


def stand_in(name: str) -> Resource:
    body = text(1, name) + _WARMS_FOR_EVER
    return Resource(name, version_of(body), body)


def with_names(version: str, clusters: Iterable[Resource]) -> str:
    """The version, followed by the names of the clusters that take no assignment, if they fit."""
    names = sorted(cluster.name for cluster in clusters if not cluster.takes_assignment)
    note = urlsafe_b64encode(zlib.compress("\n".join(names).encode())).decode()
    return f"{version}.{note}" if names and len(note) <= _LONGEST_NOTE else version


def names_in(version: str) -> list[str]:
    """Nothing for another server's version, which can be any text."""
    try:
        packed = urlsafe_b64decode(version.partition(".")[2][:_LONGEST_NOTE])
        return zlib.decompressobj().decompress(packed, _LONGEST_NAMES).decode().split()
    except (ValueError, zlib.error):
        return []
