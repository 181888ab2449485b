"""Merges what we have to say about an object into the status that it has."""

from collections.abc import Callable
from typing import Any

import msgspec

from xds.kube.gateway import CONTROLLER_NAME
from xds.model.status import Status

_Json = dict[str, Any]

# Lists with an entry for each controller: the field that names an entry, and the CRDs' limit.
_SHARED = {"parents": ("parentRef", 32), "ancestors": ("ancestorRef", 16)}
_SETS_FIELD = "attachedListenerSets"  # left out when zero, since older CRDs lack it
_MOST_CONDITIONS = 8
_LONGEST_MESSAGE = 32768


class Update(msgspec.Struct, frozen=True):
    fields: object  # a merge patch of the status; empty if it is right as it is
    removed: frozenset[bytes]  # names the entries of ours that the patch takes out


def update(current: bytes, wanted: Status | None, now: str, spare: frozenset[bytes]) -> Update:
    """Works out the write that brings an object's status to what is wanted.

    `current` is the status as JSON. Entries named in `spare` stay, though unwanted.
    """
    old: _Json = msgspec.json.decode(current) or {}
    ours: _Json = msgspec.json.decode(msgspec.json.encode(wanted)) or {}
    new = _merged(old, ours, now)
    if "listeners" in ours:
        known = {listener["name"]: listener for listener in old.get("listeners", ())}
        new["listeners"] = [_merged(known.get(e["name"], {}), e, now) for e in ours["listeners"]]
    removed: set[bytes] = set()

    def keep_unwanted(name: bytes) -> bool:
        if name not in spare:
            removed.add(name)
        return name in spare

    for field in _SHARED.keys() & (old.keys() | ours.keys()):
        new[field] = _entries(field, old.get(field, []), ours.get(field, []), now, keep_unwanted)
    changed = {field: value for field, value in new.items() if value != old.get(field, [])}
    if ours and _SETS_FIELD in old.keys() - ours.keys():
        changed[_SETS_FIELD] = None
    return Update(changed, frozenset(removed))


def _entries(
    field: str,
    old: list[_Json],
    ours: list[_Json],
    now: str,
    keep_unwanted: Callable[[bytes], bool],
) -> list[_Json]:
    reference, limit = _SHARED[field]

    def name_of(entry: _Json) -> bytes:
        return msgspec.json.encode(entry.get(reference), order="sorted")

    wanted = {name_of(entry): entry for entry in ours}
    entries = []
    for entry in old:
        if entry.get("controllerName") != CONTROLLER_NAME:
            entries.append(entry)
        elif name_of(entry) in wanted:
            entries.append(_merged(entry, wanted.pop(name_of(entry)), now))
        elif keep_unwanted(name_of(entry)):
            entries.append(entry)
    return (entries + [_merged({}, entry, now) for entry in wanted.values()])[:limit]


def _merged(old: _Json, ours: _Json, now: str) -> _Json:
    if "conditions" not in ours:
        return dict(ours)
    wanted = {condition["type"]: condition for condition in ours["conditions"]}
    conditions = []
    for condition in old.get("conditions", ()):
        if new := wanted.pop(condition["type"], None):
            same = new["status"] == condition["status"]
            conditions.append(_stamped(new, condition["lastTransitionTime"] if same else now))
        elif "/" in condition["type"]:  # a type with a domain is somebody else's
            conditions.append(condition)
    conditions += [_stamped(condition, now) for condition in wanted.values()]
    return ours | {"conditions": conditions[:_MOST_CONDITIONS]}


def _stamped(condition: _Json, time: str) -> _Json:
    message = condition["message"][:_LONGEST_MESSAGE]
    return condition | {"message": message, "lastTransitionTime": time}
