"""Streams on the real cache, with bytes passed by hand: no sockets, and a clock that tests turn."""

from msgspec.structs import replace

from tests.support.client import CDS, EDS, LDS, RDS, decode_reply, encode_request, proxy_node
from tests.support.objects import changes
from xds.graph.graph import Graph
from xds.model.limits import Limits
from xds.protocol.node import read_proxy
from xds.protocol.requests import DeltaReader, NameLists, SotwReader
from xds.protocol.responses import Responses
from xds.protocol.stream import Stream
from xds.reconcile.reconciler import Reconciler
from xds.snapshots.cache import SnapshotCache
from xds.snapshots.snapshot import NodeSnapshot


class Plane:
    def __init__(self, *objects, settings=None, limits=None, later=None):
        self.limits = limits or Limits()
        self.graph = Graph(settings)
        self.cache = SnapshotCache(self.graph, self.limits, later=later)
        self.reconciler = Reconciler(self.graph, self.cache)
        self.responses, self.name_lists = Responses(), NameLists()
        self.now = 100.0
        self.apply(*objects)

    def submit(self, batch):
        self.reconciler.submit(batch)
        self.reconciler.flush()

    def apply(self, *objects):
        self.submit(changes(*objects))

    def delete(self, *objects):
        self.submit([replace(change, value=None) for change in changes(*objects)])

    def connect(self, delta, **node):
        return Wire(self, delta, proxy_node(**node))


class Wire:
    def __init__(self, plane, delta, node):
        self.plane, self.delta = plane, delta
        self.names, self.last = {}, {}
        proxy = read_proxy(bytes(node), plane.limits)
        self.snapshot = NodeSnapshot(plane.cache, proxy, self._changed, lambda names: None)
        envoy = proxy.user_agent == "envoy"
        self.stream = Stream(self.snapshot, plane.responses, plane.limits, delta, envoy)
        self._reader = (
            DeltaReader(plane.limits) if delta else SotwReader(plane.limits, plane.name_lists)
        )

    def send(self, type_url, names=(), **details):
        """Exactly this request. Returns the rejection that the server took from it, if any."""
        return self.send_bytes(encode_request(self.delta, type_url, names, **details))

    def send_bytes(self, data):
        return self.stream.receive(self._reader.read(data), self.plane.now)

    def subscribe(self, type_url, *names):
        """Adds names, as a client of this variant would."""
        self.names[type_url] = [*self.names.get(type_url, ()), *names]
        self.send(type_url, names if self.delta else self.names[type_url], **self._echo(type_url))

    def ack(self, type_url, **details):
        names = () if self.delta else self.names.get(type_url, ())
        return self.send(type_url, names, **self._echo(type_url), **details)

    def replies(self):
        found = []
        while self.stream.owing and (response := self.stream.respond(self.plane.now)):
            found.append(decode_reply(self.delta, response.encode()))
            self.last[found[-1].type_url] = found[-1]
        return found

    def reply(self, type_url):
        """The one and only response that is due."""
        (reply,) = self.replies()
        assert reply.type_url == type_url
        return reply

    def start_like_envoy(self):
        """Returns the names of its clusters."""
        self.subscribe(CDS)
        clusters = list(self.reply(CDS).resources)
        for type_url, names in ((EDS, clusters), (LDS, ())):
            self.subscribe(type_url, *names)
            self.reply(type_url)
        self.subscribe(RDS, *route_names(self.last[LDS].resources))
        self.reply(RDS)
        for type_url in (CDS, EDS, LDS, RDS):
            self.ack(type_url)
        return clusters

    def close(self):
        self.snapshot.close()

    def _changed(self, *change):
        self.stream.changed(*change)

    def _echo(self, type_url):
        last = self.last.get(type_url)
        return {"nonce": last.nonce, "version": last.version} if last else {}


def route_names(listeners):
    from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager import v3

    return [
        v3.HttpConnectionManager.parse(chain.filters[-1].typed_config.value).rds.route_config_name
        for listener in listeners.values()
        for chain in listener.filter_chains or [listener.default_filter_chain]
    ]
