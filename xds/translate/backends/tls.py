"""TLS towards a backend. Settings that are invalid trust nobody, and so fail closed."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.backend import EnvoyGatewayBackend, target_ref
from xds.kube.backend_tls import BackendTLSPolicy, LocalRef, Validation
from xds.kube.core import Service
from xds.model.backend import BackendName
from xds.model.cluster import Tls, Trust
from xds.model.ref import Ref
from xds.translate.backends.addresses import is_host_name
from xds.translate.backends.describe import describe
from xds.translate.backends.listed import backend_object
from xds.translate.gateway.certificates import ca_bundle
from xds.translate.precedence import AttachedPolicies, Target


class Verdict(Struct, frozen=True):
    """The reasons and messages of the conditions Accepted and ResolvedRefs."""

    accepted: str = "Accepted"
    accepted_message: str = "The policy is in effect"
    resolved: str = "ResolvedRefs"
    resolved_message: str = "Every CA certificate reference is valid"


def tls_targets(policy: BackendTLSPolicy) -> list[Ref]:
    return [ref for ref, _ in _sections(policy)]


def _sections(policy: BackendTLSPolicy) -> list[Target]:
    namespace = policy.metadata.namespace
    return [
        (target_ref(target.group, target.kind, namespace, target.name), target.section_name)
        for target in policy.spec.target_refs
    ]


_POLICIES = AttachedPolicies(BackendTLSPolicy, _sections)


def tls_of(view: View, name: BackendName) -> Tls | None:
    """A backend's TLS: by a policy for its port, else one for all ports, else a Backend's own."""
    backend = backend_object(view, name.ref)
    ports = _port_names(view, name.ref) if backend else [view.derive(describe, name).port_name]
    for policy in _POLICIES.on(view, name.ref, *ports)[:1]:
        return view.derive(_validate, policy.metadata.namespace, policy.spec.validation)[0]
    own = inline_tls(view, backend) if isinstance(backend, EnvoyGatewayBackend) else None
    return own[0] if own else None


def lacks_tls(view: View, name: BackendName) -> str:
    """Why no request may be sent: the backend expects TLS, and nothing says how to verify it."""
    protocol = view.derive(describe, name).tls_protocol
    if not protocol or view.derive(tls_of, name):
        return ""
    return f"{name} has appProtocol {protocol}, which needs a BackendTLSPolicy"


def tls_verdict(view: View, policy: BackendTLSPolicy) -> Verdict:
    own = view.derive(_validate, policy.metadata.namespace, policy.spec.validation)[1]
    for ref, section in _sections(policy):
        winner = _POLICIES.rivals(view, ref, section)[0]
        if winner.key != policy.key:
            message = f"{winner.ref} is older or first by name, and also targets {ref}"
            return Verdict("Conflicted", message, own.resolved, own.resolved_message)
        if section and section not in _port_names(view, ref):
            message = f"{ref} has no port named {section!r}"
            return Verdict("TargetNotFound", message, own.resolved, own.resolved_message)
    if policy.spec.options and own.accepted == "Accepted":
        return replace(
            own, accepted_message=f"{own.accepted_message}, but its options are not read"
        )
    return own


def inline_tls(view: View, backend: EnvoyGatewayBackend) -> tuple[Tls, Verdict] | None:
    """The `tls` of Envoy Gateway's Backend. With no `sni` it takes its first host name."""
    said = backend.spec.tls
    if said is None:
        return None
    sni = said.sni or view.derive(describe, BackendName(backend.ref, 0)).host_name
    if said.insecure_skip_verify:
        return Tls(Trust.ANYONE, sni if is_host_name(sni) else ""), Verdict()
    validation = Validation(
        hostname=sni, ca_certificate_refs=said.ca_certificate_refs, well_known=said.well_known
    )
    return view.derive(_validate, backend.metadata.namespace, validation)


def _port_names(view: View, ref: Ref) -> list[str]:
    """The sections of a backend that a policy can name. A Backend's are its port numbers."""
    if backend := backend_object(view, ref):
        return [str(at.port) for entry in backend.spec.endpoints if (at := entry.ip or entry.fqdn)]
    service = view.get(Service, ref.namespace, ref.name) if ref.kind == "Service" else None
    return [port.name for port in service.spec.ports] if service else []


def _validate(view: View, namespace: str, said: Validation) -> tuple[Tls, Verdict]:
    closed = Tls(Trust.NOBODY)
    if flaw := _flaw(said):
        return closed, Verdict("Invalid", flaw)
    loaded = [_authority(view, namespace, ref) for ref in said.ca_certificate_refs]
    faults = [result for result in loaded if not isinstance(result, bytes)]
    if faults:
        reason, message = faults[0][0], "; ".join(message for _, message in faults)
        if len(faults) == len(loaded):
            return closed, Verdict("NoValidCACertificate", message, reason, message)
        return closed, Verdict(resolved=reason, resolved_message=message)
    names = said.subject_alt_names
    tls = Tls(
        Trust.GIVEN if loaded else Trust.SYSTEM,
        said.hostname,
        ca=b"".join(result for result in loaded if isinstance(result, bytes)),
        dns_names=_present([name.hostname for name in names]) if names else (said.hostname,),
        uris=_present([name.uri for name in names]),
    )
    return tls, Verdict()


def _present(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(value for value in values if value)


def _flaw(said: Validation) -> str:
    if not is_host_name(said.hostname):
        return f"{said.hostname!r} is not a host name to ask for and verify"
    if bool(said.ca_certificate_refs) == bool(said.well_known):
        return "needs exactly one of caCertificateRefs and wellKnownCACertificates"
    if said.well_known not in ("", "System"):
        return f"wellKnownCACertificates {said.well_known!r} is not supported, only System"
    for name in said.subject_alt_names:
        shape = (name.type, bool(name.hostname), bool(name.uri))
        if shape not in (("Hostname", True, False), ("URI", False, True)):
            return "a subjectAltName needs type Hostname and a hostname, or type URI and a uri"
    return ""


def _authority(view: View, namespace: str, ref: LocalRef) -> bytes | tuple[str, str]:
    """The CA certificates that a reference names, or a reason and a message."""
    target = Ref(ref.kind, namespace, ref.name)
    if ref.group or ref.kind not in ("ConfigMap", "Secret"):
        return "InvalidKind", f"{target} is not a ConfigMap or a Secret of the core group"
    found = view.derive(ca_bundle, target)
    return found if isinstance(found, bytes) else ("InvalidCACertificateRef", found)
