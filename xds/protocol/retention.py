"""How a state-of-the-world Envoy keeps clusters that only an earlier server knew.

A list of clusters is complete, so leaving one out removes it while the proxy's routes still use
it. We cannot send it as it was, since replicas store nothing. But Envoy serves from a cluster's
last version for as long as the next one warms. So we send a version that never ends warming.

The proxy tells us the names: those of EDS clusters in its request for assignments, and the others
in the version of its clusters, where the earlier server put a note on them. Most of those others
are named `NAME#SUFFIX` after an EDS cluster. For them the note has the suffixes and a Bloom filter,
whose false positives only cost a needless cluster.
"""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from itertools import product

from msgspec.structs import replace
from xxhash import xxh32_intdigest

from xds.model.resource import NEVER_SENT, Resource, version_of
from xds.render.wire import integer, nested, text
from xds.translate.clusters.layout import MEMBER_MARK

# It must fit in a resource name, and Envoy copies a version for each cluster.
_LONGEST_NOTE = 1000
_LONGEST_UNPACKED = 1 << 14  # bytes
_FILTER_BYTES = 512
_MOST_SUFFIXES = 16

# ConfigSource: ads, initial_fetch_timeout of 0 (wait for ever), resource_api_version V3.
_NO_TIMEOUT = nested(3, b"") + nested(4, b"") + integer(6, 2)


def never_warm(name: str) -> Resource:
    """A version of a cluster that stays warming. `completed` gives it its body."""
    return Resource(name, version_of(name.encode()), b"", placeholder=True)


def note_on(clusters: Iterable[Resource]) -> str:
    """About those that take no assignment, if there are any."""
    bloom, suffixes, whole = bytearray(_FILTER_BYTES), set(), []
    for name in (cluster.name for cluster in clusters if not cluster.takes_assignment):
        _, mark, suffix = name.partition(MEMBER_MARK)
        if mark:
            suffixes.add(mark + suffix)
            for byte, bit in _bits(name):
                bloom[byte] |= bit
        else:
            whole.append(name)
    words = sorted(suffixes) + sorted(whole)
    while words:
        note = "." + urlsafe_b64encode(zlib.compress(bloom + " ".join(words).encode())).decode()
        if len(note) <= _LONGEST_NOTE:
            return note
        del words[len(words) * 3 // 4 :]
    return ""


def completed(cluster: Resource, note: str) -> Resource:
    """Envoy states no version while a cluster warms, so what it waits for has the note too."""
    if not cluster.placeholder:
        return cluster
    eds_cluster_config = nested(1, _NO_TIMEOUT) + text(2, NEVER_SENT + note)
    type_eds = integer(2, 3)
    return replace(cluster, body=text(1, cluster.name) + type_eds + nested(3, eds_cluster_config))


def names_in(version: str, assignments: Iterable[str]) -> set[str]:
    """The names that the note at its end stands for. Another server's version can be any text."""
    try:
        packed = urlsafe_b64decode(version.partition(".")[2][:_LONGEST_NOTE])
        note = zlib.decompressobj().decompress(packed, _LONGEST_UNPACKED)
        bloom, words = note[:_FILTER_BYTES], note[_FILTER_BYTES:].decode().split()
    except (ValueError, zlib.error):
        return set()
    suffixes = [word for word in words if word.startswith(MEMBER_MARK)][:_MOST_SUFFIXES]
    whole = {word for word in words if not word.startswith(MEMBER_MARK)}
    bases = whole.union(name.partition(MEMBER_MARK)[0] for name in assignments)
    candidates = map("".join, product(bases, suffixes))
    return whole.union(n for n in candidates if all(bloom[byte] & bit for byte, bit in _bits(n)))


def _bits(name: str) -> list[tuple[int, int]]:
    digest = xxh32_intdigest(name.encode())
    return [((part >> 3) % _FILTER_BYTES, 1 << (part & 7)) for part in divmod(digest, 1 << 16)]
