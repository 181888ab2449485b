"""The Docker engine, for the tests that need one."""

import subprocess
from importlib.metadata import version

from e2e.api import ROOT

# The name that the manual gives it. It is never pushed or pulled.
REPOSITORY = "registry.example.com/zonewise"
IMAGE = f"{REPOSITORY}:{version('zonewise')}"


def run(*command, **options):
    """Returns the output."""
    return subprocess.check_output(command, text=True, timeout=900, **options)


def build_image(name=IMAGE, source=ROOT):
    run("docker", "build", "--tag", name, source)
