"""Cutting and joining the parts of a row, so that each endpoint keeps its share."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from xds.model.backend import Endpoint
from xds.model.priority import Part, Row


def piece(part: Part, endpoints: Sequence[Endpoint]) -> Part:
    """Some of a part's endpoints, each with the share that it had."""
    share = part.share * len(endpoints) / len(part.endpoints)
    return replace(part, endpoints=tuple(endpoints), share=share)


def joined(row: Row, added: Part) -> Row:
    """The row with one more part. An address that is in it already gets both shares."""
    each = added.share / len(added.endpoints)
    waiting = {(e.address, e.port): e for e in added.endpoints}
    result = []
    for part in row:
        both = [e for e in part.endpoints if (e.address, e.port) in waiting]
        if not both:
            result.append(part)
            continue
        if others := [e for e in part.endpoints if (e.address, e.port) not in waiting]:
            result.append(piece(part, others))
        raised = piece(part, both)
        raised = replace(raised, share=raised.share + each * len(both))
        if added.relieves:
            raised = replace(raised, reason=f"{part.reason}; {added.reason}", relieves=True)
        result.append(raised)
        for endpoint in both:
            del waiting[endpoint.address, endpoint.port]
    if len(waiting) == len(added.endpoints):
        return [*result, added]
    return [*result, piece(added, list(waiting.values()))] if waiting else result


def without_repeats(rows: Sequence[Row]) -> Iterator[Row]:
    """An address in two rows is kept in the better one. The rest of its part takes its share."""
    seen: set[tuple[str, int]] = set()
    for row in rows:
        kept: Row = []
        here: set[tuple[str, int]] = set()
        for part in row:
            fresh = tuple([e for e in part.endpoints if (e.address, e.port) not in seen])
            if fresh:
                addresses = [(e.address, e.port) for e in fresh]
                left = replace(part, endpoints=fresh)
                kept = [*kept, left] if here.isdisjoint(addresses) else joined(kept, left)
                here.update(addresses)
        seen |= here
        if any(part.share for part in kept):
            yield kept
        elif kept:
            yield [replace(part, share=1.0) for part in kept]
