"""Other projects' policies, and the annotations that close and open."""

from copy import deepcopy

from tests.support.objects import backend_ref, manifest
from tests.support.stage import callout_policy
from xds.kube.annotations import IGNORE_POLICIES, REQUIRES_AUTHORIZATION
from xds.kube.foreign import FOREIGN_KINDS

_VERSIONS = {kind.KIND.name: kind.KIND.api_version for kind in FOREIGN_KINDS}
DENY = {"authorization": {"defaultAction": "Deny"}}


def foreign(kind, name="theirs", namespace="shop", annotations=None, **spec):
    return manifest(_VERSIONS[kind], kind, name, namespace, annotations=annotations, spec=spec)


def target(kind, name, **fields):
    return {"group": "gateway.networking.k8s.io", "kind": kind, "name": name, **fields}


def denying(kind, name, **fields):
    return foreign("SecurityPolicy", targetRefs=[target(kind, name, **fields)], **DENY)


def authorizing(kind, name, service="auth"):
    authorization = {"backendRefs": [backend_ref(service)], "http": {}}
    return callout_policy(kind, name, "guard", authorization=authorization)


def with_metadata(original, **fields):
    copy = deepcopy(original)
    copy["metadata"] |= fields
    return copy


def requiring(original, value="true"):
    return with_metadata(original, annotations={REQUIRES_AUTHORIZATION: value})


def ignoring(original, policies):
    return with_metadata(original, annotations={IGNORE_POLICIES: policies})
