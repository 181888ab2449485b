"""Three replicas behind one address, as behind a Service, with every Envoy piled on the first."""

import asyncio
import itertools
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Thread

from tests.support.certificates import EDGE, Files, authority
from tests.support.envoy import Envoy, own_address
from tests.support.gateways import PORT, backend, http_route, rule
from tests.support.objects import gateway
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.traffic import Traffic, wait_for_answer

NAME, ENVOYS = "replicas.zonewise.test", 6


@contextmanager
def resolving_to(directory, hosts):
    """Under e2e/isolate the mount is seen by this run alone."""
    file = directory / "hosts"
    file.write_text(Path("/etc/hosts").read_text() + "".join(f"\n{h} {NAME}\n" for h in hosts))
    subprocess.run(["mount", "--bind", file, "/etc/hosts"], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "/etc/hosts"], check=True)


class Service:
    """Passes each new connection to the next of `hosts`."""

    def __init__(self, hosts):
        self.hosts, self._loop = hosts, asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1"))
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _relay(self, from_proxy, to_proxy):
        async def pump(source, sink):
            with closing(sink):
                while data := await source.read(1 << 16):
                    sink.write(data)

        from_server, to_server = await asyncio.open_connection(next(self.hosts), 18000)
        both = pump(from_proxy, to_server), pump(from_server, to_proxy)
        await asyncio.gather(*both, return_exceptions=True)


def test_proxies_even_out_over_three_replicas_and_no_request_fails(tmp_path):
    ca, hosts = authority(), [own_address() for _ in range(3)]
    flags = [*Files(tmp_path / "server", ca).server_flags, f"--peers={NAME}"]
    flags += ["--rebalance", "--rebalance-seconds=5"]
    tls = Files(tmp_path / "proxy", ca, EDGE).client_tls()
    with ExitStack() as stack:
        stack.enter_context(resolving_to(tmp_path, hosts))
        pod = stack.enter_context(Pods()).add("web")
        objects = gateway(), *backend("web", pod), http_route("web", rule("web"))
        replicas = [Server(tmp_path / host, *objects, flags=flags) for host in hosts]
        for replica, host in zip(replicas, hosts, strict=True):
            replica.address = f"{host}:18000"
        stack.enter_context(replicas[0])
        service = stack.enter_context(closing(Service(itertools.repeat(hosts[0]))))
        callers = []
        for _ in range(ENVOYS):
            envoy = stack.enter_context(Envoy(service.address, gateway="shop/edge", tls=tls))
            wait_for_answer(envoy.url(PORT))
            callers.append(stack.enter_context(Traffic(envoy.url(PORT), rate=20, connections=1)))

        def streams():
            return [replica.metric("zonewise_proxies") for replica in replicas]

        for replica in replicas[1:]:
            stack.enter_context(replica)
        service.hosts = itertools.cycle(reversed(hosts))
        eventually(lambda: sum(now := streams()) == ENVOYS and max(now) <= 3, 120, streams)
        assert [traffic.failures for traffic in callers] == [[]] * ENVOYS
