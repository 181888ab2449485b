"""The least that a grpc.aio server can spend on a push: fixed bytes out, and the ACK not read."""

import argparse
import asyncio
import gc
import json
from pathlib import Path

import aiohttp
import grpc
import uvloop
from aiohttp import web

OPTIONS = [
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
    # As in zonewise, so that it gains nothing from these.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.enable_channelz", 0),
]


class Floor:
    def __init__(self, response: bytes) -> None:
        self.response = response
        self.changed = asyncio.Event()

    async def stream(self, _: object, context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
        await context.read()
        while True:
            changed = self.changed
            await context.write(self.response)
            if not isinstance(await context.read(), bytes):
                return
            await changed.wait()

    def push(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


async def ready(_: web.Request) -> web.Response:
    return web.Response()


async def serve(api: str, listen: str, admin: str) -> None:
    async with aiohttp.ClientSession(api, timeout=aiohttp.ClientTimeout()) as session:
        floor = Floor(await (await session.get("/fixed-response")).read())
        watch = await session.get("/apis/discovery.k8s.io/v1/endpointslices?watch=true")

        handler: grpc.RpcMethodHandler[bytes, bytes]
        handler = grpc.stream_stream_rpc_method_handler(floor.stream)
        methods = dict.fromkeys(["StreamAggregatedResources", "DeltaAggregatedResources"], handler)
        service = "envoy.service.discovery.v3.AggregatedDiscoveryService"
        server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(service, methods)], options=OPTIONS
        )
        server.add_insecure_port(listen)
        await server.start()

        app = web.Application()
        app.router.add_get("/readyz", ready)
        runner = web.AppRunner(app)
        await runner.setup()
        host, port = admin.split(":")
        await web.TCPSite(runner, host, int(port)).start()

        gc.disable()
        async for _ in watch.content:
            floor.push()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--kubeconfig", "--listen", "--admin"):
        parser.add_argument(flag, required=True)
    args = parser.parse_args()
    api = json.loads(Path(args.kubeconfig).read_text())["clusters"][0]["cluster"]["server"]
    uvloop.run(serve(api, args.listen, args.admin))  # as zonewise does


if __name__ == "__main__":
    main()
