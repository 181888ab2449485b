"""RoutePolicies for tests."""

from tests.support.objects import manifest
from tests.support.stage import OURS


def route_policy(target, name=None, **spec):
    """`target` is KIND/NAME, or KIND/NAME/SECTION."""
    aim = dict(zip(("kind", "name", "sectionName"), target.split("/"), strict=False))
    name = name or target.replace("/", "-").lower()
    return manifest(OURS, "RoutePolicy", name, spec={"targetRefs": [aim], **spec})


def allowing(target, *ranges, name=None):
    return route_policy(target, name, sources={"allow": list(ranges)})
