"""The objects of fleets as they are in the cluster."""

from collections.abc import Callable

import msgspec
from msgspec import Raw, Struct

from xds.controller.apply import MANAGER
from xds.kube.gateway import Gateway
from xds.sources.kubernetes.query import decode

Key = tuple[str, str]


class _Json(Struct, frozen=True, rename="camel"):
    pass


class _Owner(_Json, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class _Manager(_Json, frozen=True):
    manager: str = ""
    operation: str = ""


class Metadata(_Json, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    owner_references: tuple[_Owner, ...] = ()
    managed_fields: tuple[_Manager, ...] = ()


class _Condition(_Json, frozen=True):
    type: str = ""
    status: str = ""
    message: str = ""


class _Spec(_Json, frozen=True):
    replicas: int | None = None


class _Status(_Json, frozen=True):
    conditions: tuple[_Condition, ...] | None = None
    observed_generation: int = 0
    # Of a Deployment:
    ready_replicas: int = 0
    available_replicas: int = 0
    # Of a DaemonSet:
    number_ready: int = 0
    number_available: int = 0
    desired_number_scheduled: int = 0


class Observed(_Json, frozen=True):
    """An object of a fleet, of any kind, with the few fields that we read."""

    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()
    raw: bytes = b""

    @classmethod
    def of(cls, raw: bytes | Raw) -> "Observed":
        return msgspec.structs.replace(decode(raw, cls), raw=bytes(raw))

    @property
    def key(self) -> Key:
        return (self.metadata.namespace, self.metadata.name)

    def made_for(self, gateway_name: str) -> bool:
        """Whether we made the object and no other owner took it. Labels would not prove it."""
        owners = {(o.kind, o.name) for o in self.metadata.owner_references if o.controller}
        ours = _Manager(MANAGER, "Apply") in self.metadata.managed_fields
        return ours and owners <= {(Gateway.KIND.name, gateway_name)}

    @property
    def ready_pods(self) -> int:
        return self.status.ready_replicas + self.status.number_ready

    @property
    def all_available(self) -> bool:
        """Whether every pod has been ready for minReadySeconds."""
        available = self.status.available_replicas + self.status.number_available
        wanted = self.spec.replicas or self.status.desired_number_scheduled
        return self.status.observed_generation > 0 and available >= max(wanted, 1)

    @property
    def pod_failure(self) -> str:
        """Why a Deployment's pods cannot be made, such as a quota."""
        failed = ("ReplicaFailure", "True")
        conditions = self.status.conditions or ()
        return next((c.message for c in conditions if (c.type, c.status) == failed), "")


class Collection:
    """The objects of one kind, as a watch reports them."""

    def __init__(self, changed: Callable[[Key], None]) -> None:
        self.objects: dict[Key, Observed] = {}
        self._changed = changed

    def __len__(self) -> int:
        return len(self.objects)

    def put(self, raw: Raw) -> Key:
        observed = Observed.of(raw)
        self.objects[observed.key] = observed
        self._changed(observed.key)
        return observed.key

    def delete(self, key: Key) -> None:
        if self.objects.pop(key, None):
            self._changed(key)

    def retain(self, keys: set[Key]) -> None:
        for key in self.objects.keys() - keys:
            self.delete(key)

    def flush(self) -> None:
        pass
