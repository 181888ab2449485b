"""The schema of a custom resource, asked for only when an object has a field unknown to us."""

from functools import partial

from msgspec import Raw, Struct, field

from xds.kube.decode.stored import Schema
from xds.kube.meta import Kind
from xds.sources.kubernetes.client import Client, Resource, qualified
from xds.sources.kubernetes.definitions import Definition
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.mirror import Mirror
from xds.sources.kubernetes.query import decode


class _Validation(Struct):
    schema: Schema = field(default_factory=Schema, name="openAPIV3Schema")


class _Version(Struct):
    name: str
    schema: _Validation = field(default_factory=_Validation)


class _Spec(Struct):
    versions: list[_Version]


class _Definition(Struct):
    spec: _Spec


class _Definitions(Struct):
    items: list[_Definition]


class _Components(Struct):
    schemas: dict[str, Raw]


class _OpenApi(Struct):
    components: _Components


async def resolve_doubts(client: Client, kind: Kind, mirror: Mirror, version: str) -> None:
    await mirror.resolve_doubts(partial(_schema, client, kind, version))


async def _schema(client: Client, kind: Kind, version: str) -> Schema:
    """Fetches a kind's schema, or an empty one if forbidden: unknown fields then count as set."""
    for ask in (_from_definition, _from_openapi):
        try:
            return await ask(client, kind, version)
        except ApiError as error:
            if not error.refused:
                # With this status a watch lists again, and so meets the same objects again.
                raise ApiError(str(error), 500, error.retry_after) from error
    return Schema()


async def _from_definition(client: Client, kind: Kind, version: str) -> Schema:
    """Reads a schema from its CRD, by a list: the role may `get` only a few CRDs."""
    query = {"fieldSelector": f"metadata.name={qualified(kind)}"}
    body = await client.request("list", Resource(Definition.KIND, "v1"), query=query)
    versions = (each for crd in decode(body, _Definitions).items for each in crd.spec.versions)
    return next((each.schema.schema for each in versions if each.name == version), Schema())


async def _from_openapi(client: Client, kind: Kind, version: str) -> Schema:
    """Reads a schema from OpenAPI, which any role may, but which lags the CRD a moment."""
    body = await client.request("get", f"/openapi/v3/apis/{kind.group}/{version}")
    name = ".".join((*reversed(kind.group.split(".")), version, kind.name))
    found = decode(body, _OpenApi).components.schemas.get(name)
    return decode(found, Schema) if found else Schema()
