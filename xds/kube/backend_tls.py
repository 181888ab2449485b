"""BackendTLSPolicy. Read leniently: one that was dropped as invalid would mean plain text."""

from msgspec import field

from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Fields, Kind, Object


class LocalRef(Fields, frozen=True, kw_only=True):
    group: str = ""
    kind: str = ""
    name: str = ""


class TlsTarget(LocalRef, frozen=True, kw_only=True):
    kind: str = "Service"
    section_name: str = ""


class SubjectAltName(Fields, frozen=True, kw_only=True):
    type: str = ""
    hostname: str = ""
    uri: str = ""


class Validation(Fields, frozen=True, kw_only=True):
    hostname: str = ""
    ca_certificate_refs: tuple[LocalRef, ...] = ()
    well_known: str = field(default="", name="wellKnownCACertificates")
    subject_alt_names: tuple[SubjectAltName, ...] = ()


class BackendTLSPolicySpec(Fields, frozen=True, kw_only=True):
    target_refs: tuple[TlsTarget, ...]
    validation: Validation = Validation()
    options: dict[str, str] | None = None  # each implementation has its own, and we have none


class BackendTLSPolicy(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1", "v1alpha3"), "BackendTLSPolicy", "backendtlspolicies")

    spec: BackendTLSPolicySpec
