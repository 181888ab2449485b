"""ZoneDrain, and what its status says."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from xds.kube.meta import Kind, Object
from xds.kube.policy import GROUP, OurFields, doc
from xds.kube.spelling import quoted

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
    reason: Annotated[str, Meta(max_length=512), doc("Shown wherever the drain is.")] = ""

    def __post_init__(self) -> None:
        if epoch(self.expires_at) is None:
            raise ValueError(
                f"expiresAt {quoted(self.expires_at)} is not a date and time with a time zone,"
                " such as 2027-01-01T12:00:00Z"
            )


class ZoneDrain(Object, frozen=True, kw_only=True):
    """Moves traffic off a zone until it expires. Its endpoints stand by behind the other zones'."""

    KIND = Kind(GROUP, ("v1alpha1",), "ZoneDrain", "zonedrains", namespaced=False, dispensable=True)

    spec: ZoneDrainSpec


def epoch(time: str) -> float | None:
    """None unless it is a date and time that means the same in every time zone."""
    try:
        moment = datetime.fromisoformat(time.upper())
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo and 1970 <= moment.year < 9999 else None
