"""Whose proxies we run, and what each such fleet is to be."""

import hashlib
import re
from ipaddress import ip_address

from msgspec import Struct

from xds.graph.view import Index, View
from xds.kube.core import Service
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway, GatewayClass
from xds.kube.parameters import GatewayParametersSpec
from xds.model.fleet import ADMIN_PORT, STATUS_PORT
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.conditions import field_problem
from xds.translate.gateway.gateways import gateway_state, our_class
from xds.translate.gateway.parameters import gateway_parameters

PROVISION_ANNOTATION = "zonewise.dev/provision"
FLEET_LABEL = "zonewise.dev/fleet"
RESERVED_PORTS = (ADMIN_PORT, STATUS_PORT)

_SUFFIX = "-zonewise"
# A Service's name has at most 63 characters.
_PLAIN_NAME = re.compile(r"[a-z][-a-z0-9]{0,53}")


class Fleet(Struct, frozen=True):
    gateway: Ref
    name: str  # of each of its objects
    parameters: GatewayParametersSpec
    ports: tuple[tuple[int, str], ...]  # with the Service's protocol
    address: str  # the IP address that the Gateway asks for, if any
    labels: dict[str, str]
    pod_labels: dict[str, str]
    annotations: dict[str, str]

    @property
    def has_udp_service(self) -> bool:
        """Whether UDP needs a Service of its own. AWS and GCE refuse one that has TCP too."""
        mixed = len({protocol for _, protocol in self.ports}) > 1
        balanced = self.parameters.service_type == "LoadBalancer"
        return mixed and balanced and not self.parameters.mixed_protocols


def _fronted(service: Service) -> list[Ref]:
    name = service.metadata.labels.get(GATEWAY_NAME_LABEL)
    return [Ref("Gateway", service.metadata.namespace, name)] if name else []


def _selecting(service: Service) -> list[tuple[str, str, str]]:
    return [(service.metadata.namespace, *pair) for pair in (service.spec.selector or {}).items()]


SERVICES_BY_GATEWAY = Index(Service, _fronted)
_SERVICES_BY_SELECTOR = Index(Service, _selecting)


def fleet_name(gateway_name: str) -> str:
    if _PLAIN_NAME.fullmatch(gateway_name):
        return gateway_name + _SUFFIX
    # This ends unlike a plain name, so no Gateway can be named to collide with it.
    digest = hashlib.sha256(gateway_name.encode()).hexdigest()[:16]
    return f"gateway-{gateway_name.replace('.', '-')[:38].rstrip('-')}-{digest}"


def udp_service_name(fleet_name: str) -> str:
    """The name of a fleet's Service for UDP. No fleet has a name that ends like it."""
    if len(fleet_name) > 59:
        digest = hashlib.sha256(fleet_name.encode()).hexdigest()[:16]
        fleet_name = f"{fleet_name[:42].rstrip('-')}-{digest}"
    return f"{fleet_name}-udp"


def provisioned(view: View, ref: Ref) -> bool:
    """Whether we run the Gateway's proxies: unless annotated, not if it has a user's Service."""
    gateway = view.get(Gateway, ref.namespace, ref.name)
    if not (view.settings.provision and gateway and view.derive(gateway_state, ref)):
        return False
    if (choice := _choice(gateway)) is not None:
        return choice
    services = view.find(SERVICES_BY_GATEWAY, ref)
    return not services or any(FLEET_LABEL in each.metadata.labels for each in services)


def dismissed(view: View, ref: Ref) -> bool:
    """Whether somebody chose to end the fleet. A missing class or Gateway is no such choice."""
    gateway = view.get(Gateway, ref.namespace, ref.name)
    if gateway is None:
        return False
    foreign = view.get(GatewayClass, "", gateway.spec.gateway_class_name) is not None
    return _choice(gateway) is False or (foreign and not view.derive(gateway_state, ref))


def fleet_faults(view: View, ref: Ref) -> tuple[Problem, ...]:
    """What is wrong with the parameters, and warnings. None of it stops the proxies that run."""
    gateway = view.get(Gateway, ref.namespace, ref.name)
    if not (gateway and view.derive(provisioned, ref)):
        return ()
    _, faults = gateway_parameters(view, gateway, our_class(view, gateway.spec.gateway_class_name))
    warnings = [
        field_problem(
            "spec.infrastructure.labels",
            f"{key!r} is left off the pods, since {service} would send them its traffic",
        )
        for key, service in _capturing_labels(view, gateway).items()
    ]
    if PROVISION_ANNOTATION in gateway.metadata.annotations and _choice(gateway) is None:
        field = f"metadata.annotations.{PROVISION_ANNOTATION}"
        warnings.append(field_problem(field, 'ignored; use "true" or "false"'))
    return (*faults, *warnings)


def fleet(view: View, ref: Ref) -> Fleet | None:
    """The fleet that a Gateway should have. None makes nothing, and leaves what runs as it is."""
    gateway = view.get(Gateway, ref.namespace, ref.name)
    state = view.derive(gateway_state, ref)
    if not (gateway and state and state.accepted and view.derive(provisioned, ref)):
        return None
    spec = gateway.spec
    parameters, faults = gateway_parameters(view, gateway, our_class(view, spec.gateway_class_name))
    # Not only those that serve: a port that waits for its certificate keeps its node port.
    ports = {
        listener.socket
        for listener in state.all_listeners
        if listener.holds_hostname and listener.spec.port not in RESERVED_PORTS
    }
    if faults or not ports:
        return None
    labels, capturing = spec.infrastructure.labels, _capturing_labels(view, gateway)
    return Fleet(
        gateway=ref,
        name=fleet_name(ref.name),
        parameters=parameters,
        ports=tuple(sorted(ports)),
        address=next((each.value for each in spec.addresses if _is_ip(each.value)), ""),
        labels=labels,
        pod_labels={key: value for key, value in labels.items() if key not in capturing},
        annotations=spec.infrastructure.annotations,
    )


def _choice(gateway: Gateway) -> bool | None:
    text = gateway.metadata.annotations.get(PROVISION_ANNOTATION, "")
    return {"true": True, "false": False}.get(text.strip().lower())


def _capturing_labels(view: View, gateway: Gateway) -> dict[str, Ref]:
    """Labels with which a Gateway's author would put the proxies behind another's Service."""
    labels = gateway.spec.infrastructure.labels
    return {
        key: service.ref
        for key, value in labels.items()
        for service in view.find(_SERVICES_BY_SELECTOR, (gateway.metadata.namespace, key, value))
        if (service.spec.selector or {}).items() <= labels.items()
    }


def _is_ip(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
