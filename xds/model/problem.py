"""Something wrong in the input, put so that its author can fix it."""

from enum import StrEnum

from msgspec import Struct

from xds.model.ref import Ref


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


# The reason of a problem that hides guards, and says nothing against the objects that were read.
GUARDS_UNREAD = "GuardsUnread"


class Problem(Struct, frozen=True):
    cause: str
    subject: Ref | None = None
    field: str = ""  # such as spec.rules[0].backendRefs[1].port
    origin: str = ""  # such as routes.yaml:12
    severity: Severity = Severity.ERROR
    # For status: the type of the condition that it bears on, and the reason to give there.
    condition: str = ""
    reason: str = ""

    def about(self, subject: Ref) -> "Problem":
        """This problem with its subject, as `check` and the page list it."""
        return Problem(self.cause, subject, self.field, self.origin, self.severity)

    def __str__(self) -> str:
        parts = (self.origin, self.subject, self.field, self.cause)
        return ": ".join(str(part) for part in parts if part)
