"""The proxy's benchmark at a tiny size. Only counts are asserted: times belong to the real run."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench.proxy.rig import PEER, ZONEWISE
from bench.proxy.table import ROWS, key, table
from bench.results import Outcome, Results
from tests.admin.scenes import require


def play(tmp_path, scene, *flags):
    """Returns the exit status and zonewise's figures."""
    for program in ("go", "ip", "unshare"):
        require(program)
    stored = tmp_path / "results.json"
    command = [sys.executable, "-m", "bench.proxy", "--files", "--size=4", "--seconds=0.2"]
    command += [f"--scene={scene}", f"--results={stored}", *flags]
    status = subprocess.call(command, cwd=Path(__file__).parents[2])
    [figures] = Results.read(stored).samples(key(ZONEWISE), scene)
    return status, figures


@pytest.mark.slow
@pytest.mark.parametrize("scene", [name for name in ROWS if name not in ("scale", "attach")])
def test_a_scene_gives_every_figure_of_its_rows(tmp_path, scene):
    status, figures = play(tmp_path, scene)
    assert status == 0
    assert {name.removesuffix("_never") for name in figures} >= ROWS[scene][1].keys()
    if scene == "failover":
        assert 0 < figures["failed"] < 1
    else:
        assert not figures.get("failed") and not figures.get("errors")


@pytest.mark.slow
def test_a_scene_ends_at_its_time_limit(tmp_path):
    assert play(tmp_path, "changes", "--seconds=600", "--limit=10") == (1, {"unfinished": 1})


def test_the_table_marks_a_loss_and_a_figure_that_was_not_reached():
    results = Results()
    for server, figures in {
        ZONEWISE: {"share": 0.04, "reads": 0, "left": 6},
        PEER: {"share": 0.01, "left_never": 14, "unfinished": 1},
    }.items():
        results.add(key(server), ("idle",), Outcome({"idle": [figures]}))

    assert table(results).splitlines()[3:] == [
        "| Envoy's share of a core | **4 %** | 1 % |  |",
        "| Reads a second, by all pods together | 0 | did not finish |  |",
        "| A frozen pod is left after | 6 s | not within 14 s |  |",
    ]
