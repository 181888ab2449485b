"""The standard gRPC health service."""

import asyncio

from grpc_health.v1.health_pb2 import HealthCheckResponse

from xds.model.identity import Identity
from xds.server.gate import Context, Rpc, anyone


def health_rpcs(ready: asyncio.Event, public: bool = False) -> list[Rpc]:
    """`public` is for Envoy's health checks, which cannot carry a token."""

    async def check(_: Identity, context: Context) -> None:
        if isinstance(await context.read(), bytes):
            status = "SERVING" if ready.is_set() else "NOT_SERVING"
            await context.write(HealthCheckResponse(status=status).SerializeToString())

    async def watch(identity: Identity, context: Context) -> None:
        starting = not ready.is_set()
        await check(identity, context)
        if starting:
            await ready.wait()
            await context.write(HealthCheckResponse(status="SERVING").SerializeToString())
        await asyncio.Event().wait()  # until the call or the server ends

    service = "/grpc.health.v1.Health"
    return [Rpc(f"{service}/Check", anyone, check, public), Rpc(f"{service}/Watch", anyone, watch)]
