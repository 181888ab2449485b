"""The annotations that decide whether a Gateway or a route is closed."""

from xds.kube.meta import Metadata
from xds.kube.spelling import nearest

REQUIRES_AUTHORIZATION = "zonewise.dev/requires-authorization"
IGNORE_POLICIES = "zonewise.dev/ignore-policies"


def resembles_requirement(key: str) -> bool:
    """Whether a key is `requires-authorization`, or a misspelling of it."""
    prefix, _, name = key.rpartition("/")
    ours = prefix[:1] in ("z", "Z") and nearest(prefix, ["zonewise.dev"], 0.7)
    return bool(ours and nearest(name, ["requires-authorization"], 0.7))


def requires_authorization(metadata: Metadata) -> bool:
    """Whether an object asks to be closed unless it has an authorizer.

    Only `false` says no. A misspelt key, or a label in place of the annotation, says yes.
    """
    marks = (*metadata.annotations.items(), *metadata.labels.items())
    return any(
        resembles_requirement(key) and value.strip().lower() != "false" for key, value in marks
    )


def ignored_policies(metadata: Metadata) -> list[str]:
    """The entries of `ignore-policies` as written, each of which should be KIND/NAME."""
    return metadata.annotations.get(IGNORE_POLICIES, "").replace(",", " ").split()


def ignores(metadata: Metadata, kind: str, name: str) -> bool:
    return f"{kind}/{name}".lower() in map(str.lower, ignored_policies(metadata))
