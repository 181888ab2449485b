"""Released names that have since moved or changed. Nothing else in the project uses them.

An import hook applies the table, so that an old name costs nothing until its module is imported.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from inspect import iscoroutinefunction, signature
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Modules that are gone, and the module that each name now imports.
MODULES = {
    "xds.admin.board": "xds.admin.monitor",
    "xds.admin.roster": "xds.admin.watchlist",
    "xds.admin.standing": "xds.admin.tier_status",
    "xds.model.cell": "xds.graph.cell",
    "xds.model.explanation": "xds.explain.explanation_model",
    "xds.model.plan": "xds.explain.plan_model",
    "xds.model.tally": "xds.server.counters",
    "xds.model.view": "xds.graph.view",
    "xds.priority.variants": "xds.model.backend",
    "xds.reconcile.attribution": "xds.load.attribution",
    "xds.reconcile.demand": "xds.load.demand",
    "xds.reconcile.graph": "xds.graph.graph",
    "xds.reconcile.ledger": "xds.load.store",
    "xds.reconcile.metronome": "xds.load.timers",
    "xds.reconcile.ramps": "xds.load.ramps",
    "xds.reconcile.smoothing": "xds.load.smoothing",
    "xds.reconcile.store": "xds.graph.store",
    "xds.server.turnstile": "xds.server.semaphore",
    "xds.snapshots.assignments": "xds.resources.assignments",
    "xds.snapshots.callouts": "xds.resources.callouts",
    "xds.snapshots.catalog": "xds.resources.catalog",
    "xds.snapshots.clusters": "xds.resources.clusters",
    "xds.snapshots.explanations": "xds.explain.explanations",
    "xds.snapshots.forecasts": "xds.explain.forecasts",
    "xds.snapshots.gateways": "xds.resources.gateways",
    "xds.snapshots.plans": "xds.explain.plans",
    "xds.snapshots.subjects": "xds.explain.subjects",
    "xds.sources.kubernetes.failover": "xds.controller.crd_patch",
    "xds.sources.kubernetes.lease": "xds.controller.lease",
    "xds.sources.kubernetes.source": "xds.controller.controller",
    "xds.sources.kubernetes.status": "xds.controller.status",
    "xds.translate.gateway.faults": "xds.translate.gateway.conditions",
    "xds.translate.gateway.sites": "xds.translate.gateway.filter_chains",
    "xds.translate.slips": "xds.translate.lint",
}

# The three below go by today's module. Here, an old name with its new one, or with `module:name`.
NAMES = {
    "xds.admin.monitor": {"Board": "BackendMonitor"},
    "xds.admin.tier_status": {"Standing": "TierStatus", "standing": "tier_status"},
    "xds.admin.watchlist": {"Roster": "Watchlist", "PATIENCE": "FOLLOW_SECONDS"},
    "xds.controller.controller": {"KubernetesSource": "Controller"},
    "xds.controller.crd_patch": {"PatchCheck": "xds.sources.kubernetes.patch_check:PatchCheck"},
    "xds.kube.policy": {"Retry": "RetrySpec"},
    "xds.kube.route": {"Retry": "HttpRouteRetry"},
    "xds.load.store": {"Ledger": "LoadStore"},
    "xds.load.timers": {"Metronome": "Ticker"},
    "xds.model.cluster": {"Retry": "RetryPolicy"},
    "xds.model.limits": {"Refusal": "StreamError"},
    "xds.model.listener": {"Site": "FilterChain"},
    "xds.model.route": {"Patience": "RequestPolicy", "Retry": "RuleRetry"},
    "xds.model.traffic": {"Count": "xds.load.store:Count"},
    "xds.server.counters": {"Tally": "Counters"},
    "xds.server.semaphore": {"Turnstile": "WeightedSemaphore"},
    "xds.translate.gateway.conditions": {"Fault": f"{__name__}:Fault", "Refused": "InvalidField"},
    "xds.translate.gateway.filter_chains": {"gateway_sites": "filter_chains"},
    "xds.translate.gateway.hosts": {"site_hosts": "chain_hosts"},
    "xds.translate.lint": {"slips": "lint"},
    "xds.translate.listed": {"Refusal": f"{__name__}:Refusal"},
}

_TALLY, _BOARD, _SITE = {"tally": "counters"}, {"board": "monitor"}, {"site": "chain"}
_PATIENCE = {"patience": "read_timeout"}

# A function, with the old and new names of its parameters.
PARAMETERS = {
    "xds.admin.backend_metrics": {"backend_metrics": _BOARD},
    "xds.admin.metrics": {"stream_metrics": _TALLY},
    "xds.admin.routes": {"Routes.__init__": _BOARD},
    "xds.admin.running": {"Running.__init__": _TALLY | _BOARD},
    "xds.render.action": {"persistence": {"patience": "request_policy"}},
    "xds.render.listener": {"listener": {"sites": "chains"}},
    "xds.resources.gateways": {"encode_routes": _SITE},
    "xds.server.connection": {"Shared.__init__": _TALLY},
    "xds.server.gate": {"Gate.__init__": _TALLY},
    "xds.server.hook": {"Hook.__init__": _TALLY},
    "xds.server.tls": {"Certificates.__init__": _TALLY},
    "xds.server.transport": {"Transport.__init__": _TALLY},
    "xds.sources.kubernetes.client": {"Client.request": _PATIENCE, "Client.open": _PATIENCE},
    "xds.translate.gateway.hosts": {"chain_hosts": _SITE},
}

# A class, with the old and new names of its attributes.
ATTRIBUTES = {
    "xds.admin.monitor": {"BackendMonitor": {"roster": "watchlist"}},
    "xds.admin.running": {"Running": _TALLY | _BOARD},
    "xds.load.demand": {"LiveDemand": {"ledger": "store"}},
    "xds.model.problem": {"Problem": {"message": "cause", "problem": "about"}},
    "xds.server.connection": {"Shared": _TALLY},
}


class _MergedIntoProblem(type):
    """A class that is now Problem, but whose constructor took its arguments in another order."""

    constructor: str

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return resolve_name(cls.constructor)(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, resolve_name("xds.model.problem:Problem"))

    def __getattr__(cls, name: str) -> Any:
        return getattr(resolve_name("xds.model.problem:Problem"), name)


class Fault(metaclass=_MergedIntoProblem):
    constructor = "xds.translate.gateway.conditions:field_problem"


class Refusal(metaclass=_MergedIntoProblem):
    constructor = "xds.translate.listed:address_problem"


class Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MODULES:
            return ModuleSpec(name, _Alias(name, ""))
        amended = name in NAMES or name in PARAMETERS or name in ATTRIBUTES
        spec = PathFinder.find_spec(name, path) if amended else None
        if spec and spec.origin:
            spec.loader = _Amender(name, spec.origin)
        return spec


class _Alias(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = import_module(MODULES[self.name])


class _Amender(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if self.name in NAMES:
            vars(module)["__getattr__"] = _lookup(self.name)
        for path, renamed in PARAMETERS.get(self.name, {}).items():
            owner_name, _, name = path.rpartition(".")
            owner = getattr(module, owner_name) if owner_name else module
            setattr(owner, name, _accepting(getattr(owner, name), renamed))
        for name, renamed in ATTRIBUTES.get(self.name, {}).items():
            for old, new in renamed.items():
                setattr(getattr(module, name), old, _forwarded(new))


def _lookup(module: str) -> Callable[[str], object]:
    def lookup(name: str) -> object:
        if (new := NAMES[module].get(name)) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return resolve_name(new if ":" in new else f"{module}:{new}")

    return lookup


def _accepting(function: Callable[..., Any], renamed: Mapping[str, str]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{renamed.get(key, key): value for key, value in kwargs.items()})

    @wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    # Callers such as tenacity await only what looks like a coroutine function.
    wrapper = awaited if iscoroutinefunction(function) else call
    vars(wrapper)["__signature__"] = signature(function)
    return wrapper


def _forwarded(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, x: setattr(self, name, x))
