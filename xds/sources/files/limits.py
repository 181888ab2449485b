"""How much one file may hold."""

MAX_FILE_BYTES = 256 * 2**20  # kubectl writes about 100 MiB of JSON for 10,000 Services
MAX_DEPTH = 100
# What aliases may add to a file. Text counts as one more value for each 64 characters.
MAX_ALIASED_VALUES = 1_000_000
MAX_PROBLEMS = 1000
MAX_ENTRIES = 250_000  # of one list or mapping
# A list or mapping takes up to 200 bytes of memory, and can be written in three. So a document may
# have MAX_ENTRIES of them, and one more for each so many characters. Manifests need 20 or more.
CHARACTERS_PER_COLLECTION = 16
MAX_COLLECTIONS = 4_000_000  # of those, however long the document

TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB; split it"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
TOO_ALIASED = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
TOO_LONG = f"has a list or mapping with more entries than the limit of {MAX_ENTRIES:,}"
TOO_DENSE = (
    f"has more lists and mappings than the limit of {MAX_ENTRIES:,} "
    f"and one for each {CHARACTERS_PER_COLLECTION} characters up to {MAX_COLLECTIONS:,};"
    " split it with lines of ---"
)
TOO_WRONG = f"has more than {MAX_PROBLEMS} problems; the rest was not read"


class Unreadable(Exception):
    """Text that is not YAML or JSON, or that is past a limit."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line  # from 0, within the text that was being read


class PastLimit(Unreadable):
    """A limit was passed, so the rest of the file is not read: it could cost as much again."""
