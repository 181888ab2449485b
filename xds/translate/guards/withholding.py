"""Whether proxies must be left with the listeners and routes that they have."""

from xds.graph.view import View
from xds.model.defects import UnreadGuard


def withheld(view: View) -> bool:
    """While a guard's targets are unknown, any route that we sent might be one of them."""
    return bool(view.all(UnreadGuard))
