"""The request and the answer of the one RPC between replicas, both sent as JSON.

To share something more, add a field with a default to `State`. Fill it in `Exchange.answer`, and
use it in `Exchange.hear`. A replica ignores the fields that it does not know.
"""

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.demand import ProxyGroup
from xds.model.evidence import Observation
from xds.model.fleet import Acceptance
from xds.model.history import Chronicle, Presence
from xds.model.pod_limits import Decision
from xds.model.results import Batch
from xds.model.traffic import Line, Load

ByGateway = dict[str, Acceptance]  # by a Gateway's namespace/name


class NewsQuery(Struct, frozen=True):
    """Until when the asker has each of these, by the clocks of the answer."""

    batches: float = 0
    history: float = 0


class News(Struct, frozen=True):
    """For the page and the log."""

    clock: float = 0
    batches: list[Batch] = []
    present: list[Presence] = []
    chronicle: Chronicle = Chronicle()


class Query(Struct, frozen=True):
    """What the asker knows already, so that the answer can leave it out."""

    replica: str = ""  # who answered last at this address
    observed: int = 0  # how many observations that replica had made by then
    loads: bool = True  # they are large, and so are not asked for every time
    news: NewsQuery = NewsQuery()


class State(Struct, frozen=True, kw_only=True):
    """What one replica knows from its own proxies."""

    replica: str  # new at each start
    clock: float  # the sender's monotonic time, which the times below are on
    reporting: bool = False  # some proxy sends it load reports
    loads: tuple[tuple[Line, Load], ...] | None = None  # None if not asked for
    proxy_groups: tuple[ProxyGroup, ...] = ()  # sent with the loads
    acceptance: ByGateway = {}
    news: News = News()
    # For the control loop.
    observed: int = 0
    observations: tuple[Observation, ...] = ()
    unusual: tuple[BackendName, ...] = ()  # the backends whose evidence it wants
    decisions: tuple[Decision, ...] = ()
