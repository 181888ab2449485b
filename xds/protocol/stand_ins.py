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

from msgspec.structs import replace

from xds.model.resource import Resource, version_of
from xds.render.wire import integer, nested, text

# Begins the name of the assignment that stand-ins wait for. It is never sent.
NEVER_SENT = "zonewise-stand-in"

# Some 100 names. It must fit in a resource name, and Envoy copies a version for each cluster.
_LONGEST_NOTE = 1000
_LONGEST_NAMES = 1 << 16  # bytes, unpacked

# ConfigSource: ads, initial_fetch_timeout of 0 (wait for ever), resource_api_version V3.
_NO_TIMEOUT = nested(3, b"") + nested(4, b"") + integer(6, 2)


def stand_in(name: str) -> Resource:
    """It has no body until `completed` gives it one."""
    return Resource(name, version_of(name.encode()), b"", placeholder=True)


def note_on(clusters: Iterable[Resource]) -> str:
    """The names of those that take no assignment, packed, if there are any and they fit."""
    names = sorted(cluster.name for cluster in clusters if not cluster.takes_assignment)
    note = "." + urlsafe_b64encode(zlib.compress("\n".join(names).encode())).decode()
    return note if names and len(note) <= _LONGEST_NOTE else ""


def completed(cluster: Resource, note: str) -> Resource:
    """Envoy states no version while a cluster warms, so what it waits for has the note too."""
    if not cluster.placeholder:
        return cluster
    eds_cluster_config = nested(1, _NO_TIMEOUT) + text(2, NEVER_SENT + note)
    type_eds = integer(2, 3)
    return replace(cluster, body=text(1, cluster.name) + type_eds + nested(3, eds_cluster_config))


def names_in(version: str) -> list[str]:
    """The names in the note at its end. Another server's version can be any text."""
    try:
        packed = urlsafe_b64decode(version.partition(".")[2][:_LONGEST_NOTE])
        return zlib.decompressobj().decompress(packed, _LONGEST_NAMES).decode().split()
    except (ValueError, zlib.error):
        return []
