"""Which policy wins: one rule for every kind.

A policy attaches to an object, or to a section of one: a listener, a rule or a port. A policy on a
section is stronger than one on the whole object. Among equals the older is stronger, then the first
by name. Each setting is taken from the strongest policy that sets it.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import Index, View
from xds.kube.meta import Object
from xds.model.ref import Ref

P = TypeVar("P", bound=Object)
Settings = TypeVar("Settings", bound=Struct)
Source = TypeVar("Source")
Key = TypeVar("Key")
Value = TypeVar("Value")
Default = TypeVar("Default")

Target = tuple[Ref, str]  # an object, and the name of a section or an empty one for all of it

_SENIORITY = attrgetter("seniority")


class AttachedPolicies(Generic[P]):
    """Finds the policies of one kind by their targets."""

    def __init__(self, kind: type[P], targets: Callable[[P], Iterable[Target]]) -> None:
        self._index = Index(kind, lambda policy: dict.fromkeys(targets(policy)))

    def on(self, view: View, target: Ref | None, *sections: str) -> list[P]:
        """The policies on any of these sections and on the whole target, the strongest first.

        To inherit across objects, join the lists: a route's, say, before its Gateway's.
        """
        if target is None:
            return []
        whole = self.rivals(view, target)
        if not sections:
            return whole
        named = (p for each in sections if each for p in view.find(self._index, (target, each)))
        return list({p.key: p for p in (*sorted(named, key=_SENIORITY), *whole)}.values())

    def rivals(self, view: View, target: Ref, section: str = "") -> list[P]:
        """The policies that name exactly this section, or the whole target, the strongest first."""
        return sorted(view.find(self._index, (target, section)), key=_SENIORITY)


def first_set(values: Iterable[Value | None], default: Default) -> Value | Default:
    """One setting, from its values with the strongest first. None sets nothing."""
    return next((value for value in values if value is not None), default)


def winners(
    layers: Iterable[tuple[Source, Mapping[Key, Value | None]]],
) -> dict[Key, tuple[Source, Value]]:
    """Each setting's source and value, from layers with the strongest first. None sets nothing."""
    found: dict[Key, tuple[Source, Value]] = {}
    for source, settings in layers:
        for key, value in settings.items():
            if value is not None:
                found.setdefault(key, (source, value))
    return found


def inherit(defaults: Settings, layers: Iterable[Mapping[str, object]]) -> Settings:
    """The defaults, with each field from the first layer that sets it."""
    return replace(
        defaults, **{key: value for key, (_, value) in winners(enumerate(layers)).items()}
    )
