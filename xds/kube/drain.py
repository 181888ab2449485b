"""ZoneDrain, and what its status says."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import replace

from xds.kube.meta import Fields, Kind, Metadata, Object
from xds.kube.policy import GROUP, OurFields, doc
from xds.kube.spelling import quoted
from xds.model.drain import timestamp

LONGEST_DRAIN = 72 * 3600  # seconds

_Name = Annotated[str, Meta(min_length=1, max_length=253)]


class ZoneDrainSpec(OurFields, frozen=True, kw_only=True):
    zone: Annotated[_Name, doc("As in the Nodes' topology.kubernetes.io/zone label.")]
    expires_at: Annotated[
        str,
        Meta(max_length=64, extra_json_schema={"format": "date-time"}),
        doc("When it ends, at most 72 hours after it is written."),
    ]
    percent: Annotated[
        int, Meta(ge=1, le=100), doc("How much of the zone's share leaves. 100 if unset.")
    ] = 100
    region: Annotated[
        str, Meta(max_length=253), doc("Needed only if two regions have a zone of this name.")
    ] = ""
    namespaces: Annotated[
        tuple[_Name, ...],
        Meta(max_length=256),
        doc("Only the backends in these namespaces. All if unset."),
    ] = ()
    proxies: Annotated[
        bool, doc("If false, a whole drain leaves the zone's proxies in service. True if unset.")
    ] = True
    reason: Annotated[str, Meta(max_length=512), doc("Shown wherever the drain is.")] = ""

    def __post_init__(self) -> None:
        if epoch(self.expires_at) is None:
            raise ValueError(
                f"expiresAt {quoted(self.expires_at)} is not a date and time with a time zone,"
                " such as 2027-01-01T12:00:00Z"
            )


class _Owned(Fields, frozen=True, kw_only=True):
    spec: dict[str, Any] | None = field(default=None, name="f:spec")


class _Write(Fields, frozen=True, kw_only=True):
    """An entry of managedFields: when one client last changed the object, and which part."""

    time: str | None = None
    fields_v1: _Owned = _Owned()


class _DatedMetadata(Metadata, frozen=True, kw_only=True):
    managed_fields: tuple[_Write, ...] = ()


class ZoneDrain(Object, frozen=True, kw_only=True):
    """Moves traffic off a zone until it expires. Its endpoints stand by behind the other zones'."""

    KIND = Kind(GROUP, ("v1alpha1",), "ZoneDrain", "zonedrains", namespaced=False)

    metadata: _DatedMetadata
    spec: ZoneDrainSpec

    @property
    def written_at(self) -> float | None:
        """When the drain's spec was last written, by a record that every replica reads."""
        metadata = self.metadata
        if metadata.generation == 1 and metadata.creation_timestamp:
            return epoch(metadata.creation_timestamp)
        writes = (each for each in metadata.managed_fields if each.fields_v1.spec is not None)
        return max(filter(None, (epoch(each.time or "") for each in writes)), default=None)

    def saved_at(self, seconds: float) -> "ZoneDrain":
        """The same drain, dated by the file that holds it."""
        write = _Write(time=timestamp(seconds), fields_v1=_Owned(spec={}))
        return replace(self, metadata=replace(self.metadata, managed_fields=(write,)))


def epoch(time: str) -> float | None:
    """A timestamp in seconds, or None unless it is a date and time with a time zone."""
    try:
        moment = datetime.fromisoformat(time.upper())
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo and 1970 <= moment.year < 9999 else None
