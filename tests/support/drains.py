"""ZoneDrain manifests."""

import time

from tests.support.objects import manifest
from xds.model.drain import timestamp


def zone_drain(zone, seconds=3600, name=None, now=None, **spec):
    """It expires so many seconds from now."""
    until = timestamp((time.time() if now is None else now) + seconds)
    spec = {"zone": zone, "expiresAt": until, **spec}
    return manifest("zonewise.dev/v1alpha1", "ZoneDrain", name or zone, None, spec=spec)
