"""The objects that tell how Envoy Gateway runs its proxies. Read only with --envoy-gateway."""

from xds.kube.backend import ENVOY_GATEWAY_GROUP
from xds.kube.meta import Fields, Kind, Object
from xds.model.ref import Ref

PROXY_LABELS = "app.kubernetes.io/managed-by=envoy-gateway,app.kubernetes.io/component=proxy"
_OWNER = f"{ENVOY_GATEWAY_GROUP}/owning-gateway"


class Container(Fields, frozen=True, kw_only=True):
    name: str
    image: str = ""
    args: tuple[str, ...] = ()


class PodSpec(Fields, frozen=True, kw_only=True):
    service_account_name: str = ""
    containers: tuple[Container, ...] = ()


class PodStatus(Fields, frozen=True, kw_only=True):
    phase: str = ""


class ProxyPod(Object, frozen=True, kw_only=True):
    KIND = Kind("", ("v1",), "Pod", "pods")

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def gateway(self) -> Ref | None:
        """None under mergeGateways, where a pod serves a whole class."""
        labels = self.metadata.labels
        namespace, name = labels.get(f"{_OWNER}-namespace"), labels.get(f"{_OWNER}-name")
        return Ref("Gateway", namespace, name) if namespace and name else None

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    def container(self, name: str) -> Container:
        return next((c for c in self.spec.containers if c.name == name), Container(name=name))


class EnvoyProxySpec(Fields, frozen=True, kw_only=True):
    routing_type: str = ""


class EnvoyProxy(Object, frozen=True, kw_only=True):
    KIND = Kind(ENVOY_GATEWAY_GROUP, ("v1alpha1",), "EnvoyProxy", "envoyproxies")

    spec: EnvoyProxySpec = EnvoyProxySpec()
