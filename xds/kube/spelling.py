"""The right name for a misspelt one."""

from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize

_LONGEST = 100  # comparing is quadratic, and nothing longer is a typo


def nearest(word: str, names: Iterable[str], likeness: float = 0.6) -> str | None:
    by_spelling = {name.lower(): name for name in names}
    plain = normalize("NFKC", word[:_LONGEST]).strip().lower()
    found = get_close_matches(plain, by_spelling, n=1, cutoff=likeness)
    return by_spelling[found[0]] if found else None


def suggestion(word: str, names: Iterable[str]) -> str:
    """The end of a message: the nearest name, or failing that all of them."""
    choices = list(names)
    name = nearest(word, choices)
    return f"did you mean {name}?" if name else f"expected one of {', '.join(choices)}"


def quoted(text: str) -> str:
    """Quotes and shortens a user's text, so that it is safe in a message."""
    return repr(text[:_LONGEST] + ("..." if len(text) > _LONGEST else ""))
