"""Reading one object, and writing it by server-side apply."""

from collections.abc import Mapping

from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError

MANAGER = "zonewise"  # our name in an object's managedFields
# No object has this version. Applying with it creates one, and conflicts with any that exists.
ABSENT = "1"
# The API server answers these with 500, but they last until somebody acts: a mistyped field, and an
# admission webhook that is down.
_LASTING = ("typed patch object", "failed calling webhook")


async def read(client: Client, resource: Resource | str) -> bytes | None:
    try:
        return await client.request("get", resource)
    except ApiError as error:
        if error.status != 404:
            raise
        return None


async def apply(client: Client, resource: Resource, manifest: Mapping[str, object]) -> bytes:
    """Applies a manifest, and takes back any of its fields that somebody else has set."""
    kind = resource.kind
    try:
        return await client.request(
            "patch",
            resource,
            query={"fieldManager": MANAGER, "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
            body={"apiVersion": kind.api_version, "kind": kind.name, **manifest},
        )
    except ApiError as error:
        if error.status == 500 and any(text in str(error) for text in _LASTING):
            raise ApiError(str(error), 422) from error
        raise
