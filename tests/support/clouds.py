"""Regions and zones as the large clouds label their Nodes."""

from typing import NamedTuple


class Cloud(NamedTuple):
    region: str
    zones: tuple[str, str, str]


CLOUDS = {
    "aws": Cloud("us-east-1", ("us-east-1a", "us-east-1b", "us-east-1-wl1-bos-wlz-1")),
    "gcp": Cloud("australia-southeast1", tuple(f"australia-southeast1-{z}" for z in "abc")),
    "azure": Cloud("germanywestcentral", tuple(f"germanywestcentral-{z}" for z in "123")),
}
