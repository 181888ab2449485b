"""`serve` sends the same bytes as the validating Envoy classes would write."""

import json
import random
import subprocess
import sys

from tests.render.test_mixtures import mixture, some_backends
from tests.support.objects import gateway, to_yaml
from tests.support.pods import Pods

VERSIONS = """
import json, sys
from contextlib import nullcontext
import xds.cli.serve
from xds.cli.lean_imports import lean_imports

with lean_imports() if sys.argv[1] == "lean" else nullcontext():
    import xds.app
from envoy_data_plane.envoy.config.cluster.v3 import Cluster
from tests.support.gateways import PROXY, graph
from xds.model.resource import ResourceType
from xds.resources import catalog

view, versions = graph(sys.stdin.read()), {}
for listed, kind in [("CLUSTER", "CLUSTER"), ("LISTENER", "LISTENER"), ("LISTENER", "ROUTES")]:
    for name in catalog.listing(view, ResourceType[listed], PROXY):
        versions[f"{kind} {name}"] = catalog.resource(view, ResourceType[kind], PROXY, name).version
print(json.dumps([hasattr(Cluster, "__pydantic_fields__"), versions]))
"""


def test_plain_dataclasses_write_the_same_resources(tmp_path):
    chance = random.Random(1)
    with Pods() as pods:
        objects, refs = some_backends(pods, tmp_path / "socket")
    objects += (gateway(), *(each for i in range(30) for each in mixture(f"mix-{i}", refs, chance)))

    def run(way):
        command = [sys.executable, "-c", VERSIONS, way]
        return json.loads(subprocess.check_output(command, input=to_yaml(*objects), text=True))

    (lean_validates, lean), (whole_validates, whole) = run("lean"), run("whole")

    assert (lean_validates, whole_validates) == (False, True)
    assert len(whole) > 50
    assert lean == whole
