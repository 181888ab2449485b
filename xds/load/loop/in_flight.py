"""Estimates latency where nothing is timed: by Little's law, requests in flight over their rate."""

from cachetools import LRUCache
from msgspec.structs import replace

from xds.model.evidence import Observation, PodSample, Sample

_STREAM = 5  # seconds; what stays open longer is a stream, and says nothing of latency


class InFlight:
    def __init__(self) -> None:
        self._streams: LRUCache[object, float] = LRUCache(10_000)  # by proxy and pod

    def timed(self, seen: Observation, each: PodSample) -> Sample:
        sample, key = each.sample, (seen.proxy, each.zone, each.pod)
        streams = min(self._streams.pop(key, 0), each.in_progress)
        if each.in_progress - streams > _STREAM * sample.requests / seen.seconds:
            streams = each.in_progress
        if streams:
            self._streams[key] = streams
        timed = max(0, sample.requests - sample.failures)
        milliseconds = 1000 * (each.in_progress - streams) * seen.seconds
        return replace(sample, timed=timed, milliseconds=milliseconds if timed else 0)
