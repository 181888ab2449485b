"""How the requests of a rule name the pod that their session began on."""

from msgspec import Struct


class Session(Struct, frozen=True, cache_hash=True):
    name: str  # of the cookie, or of the header
    by_header: bool = False
    path: str = "/"
    max_age: int | None = None  # seconds; None for as long as the browser runs
