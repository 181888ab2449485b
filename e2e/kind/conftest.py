import contextlib

import pytest

from e2e.api import ApiError
from e2e.install.helm import NAMESPACE

SHOWN = (
    ("get", "pods", "--all-namespaces", "--output=wide"),
    ("get", "events", "--all-namespaces", "--field-selector=type=Warning"),
    ("logs", f"--namespace={NAMESPACE}", "--selector=app.kubernetes.io/name=zonewise", "--tail=30"),
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure comes with the state of the cluster, which is deleted at the end of the run."""
    report = yield
    kind = item.funcargs.get("kind")
    for command in SHOWN if report.failed and kind else ():
        with contextlib.suppress(ApiError):
            report.sections.append(
                (f"kubectl {command[0]} {command[1]}", kind.api.kubectl(*command))
            )
    return report
