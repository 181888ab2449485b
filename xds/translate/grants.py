"""Whether an object may refer to one in another namespace."""

from xds.graph.view import Index, View
from xds.kube.grant import ReferenceGrant
from xds.model.ref import Ref

_GRANTS_BY_NAMESPACE = Index(ReferenceGrant, lambda grant: [grant.metadata.namespace])


def permitted(view: View, source_group: str, source: Ref, target_group: str, target: Ref) -> bool:
    if source.namespace == target.namespace:
        return True
    return any(
        any(
            (allowed.group, allowed.kind, allowed.namespace)
            == (source_group, source.kind, source.namespace)
            for allowed in grant.spec.from_
        )
        and any(
            (to.group, to.kind) == (target_group, target.kind) and to.name in (None, target.name)
            for to in grant.spec.to
        )
        for grant in view.find(_GRANTS_BY_NAMESPACE, target.namespace)
    )
