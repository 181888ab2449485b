"""The benchmark at a small size. Only counts are asserted: times belong to the real run."""

import os
import shutil
import subprocess
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

from bench import plan
from bench import play as playing
from bench.__main__ import _measure
from bench.chart import draw
from bench.play import COMMANDS, Failed, build, take_turns
from bench.processes import Fleet
from bench.results import Key, Outcome, Results
from bench.tables import tables
from tests.support.certificates import EDGE, Files, authority
from tests.support.envoy import require_envoy
from tests.support.objects import endpoint, endpoint_slice, gateway, route, service
from tests.support.server import Server, eventually

# The first test may compile go-control-plane.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SERVICES, PROXIES, ZONES = 20, 12, 3
SMALL = {"services": SERVICES, "proxies": PROXIES, "samples": 1}


@pytest.fixture(scope="module")
def built():
    if not shutil.which("go"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the benchmark needs Go")
    build()


def play(run, command=None):
    [outcome] = take_turns([(run, command or COMMANDS[run.key.server])])
    return outcome


def small(server, variant, *scenes, command=None, **flags):
    flags = SMALL | {name.replace("_", "-"): value for name, value in flags.items()}
    return play(plan.Run(Key("base", variant, server), scenes, flags), command)


@pytest.mark.parametrize("variant", plan.VARIANTS)
@pytest.mark.parametrize("server", ["zonewise", "common", "tuned"])
def test_every_server_brings_every_proxy_to_the_expected_assignments(built, server, variant):
    outcome = small(server, variant, "change", "reconnect", "zone")

    assert outcome.cannot_hold == ""
    del outcome.scenes["start"]
    scenes = {name: sample for name, [sample] in outcome.scenes.items()}
    everything = PROXIES * SERVICES
    sent = {name: sample["resources"] for name, sample in scenes.items()}
    assert sent.pop("zone") >= everything  # common repeats them all if the events come apart
    assert sent == {
        "connect": everything,
        "change": everything if (server, variant) == ("common", "sotw") else PROXIES,
        "reconnect": everything if variant == "sotw" else PROXIES,
    }
    assert scenes["change"]["responses"] == PROXIES
    assert not any(sample["broken_streams"] for sample in scenes.values())
    if server == "zonewise":
        assert scenes["change"]["encodings"] == ZONES


def test_the_generator_passes_its_own_tests(built):
    command = ["go", "test", "-count=1", "-tags=vtprotobuf", "./load"]
    assert subprocess.call(command, cwd=Path(plan.__file__).parent / "go") == 0


def test_gateway_proxies_are_configured_report_load_and_notice_a_change(built, tmp_path):
    def objects(address):
        slice_ = endpoint_slice("web", [endpoint(address, "zone-a")])
        return gateway(), route("web", "web"), service("web"), slice_

    ca = authority()
    served, own = Files(tmp_path / "server", ca), Files(tmp_path / "proxy", ca, EDGE)
    with Server(tmp_path, *objects("127.0.0.10"), flags=served.server_flags) as server:
        flags = {"server": server.address, "routes": 1, "proxies": 3, "busy": 1}
        with Fleet(flags | {"certificates": own.directory}) as fleet:
            assert fleet.answer(60)["responses"] >= 4 * 3
            eventually(lambda: fleet.ask("count")["reports"] >= 3, 60)
            fleet.ask("expect 127.0.0.11")
            with pytest.raises(TimeoutError):
                fleet.answer(0.2)
            server.write(*objects("127.0.0.11"))
            assert fleet.answer(60)["broken_streams"] == 0


def test_the_floor_pushes_once_to_each_proxy(built):
    [sample] = small("floor", "delta", "change").scenes["change"]
    assert sample["responses"] == PROXIES


def test_servers_take_turns_scene_by_scene(built, monkeypatch):
    def noted(player):
        turns.append(f"{player._key.server} {player.next_scene}")
        take_turn(player)

    turns, take_turn = [], playing._Player.take_turn
    monkeypatch.setattr(playing._Player, "take_turn", noted)
    wanted = [("common", ("zone",), 1), ("tuned", ("change", "zone"), 2), ("floor", ("change",), 3)]
    outcomes = take_turns(
        [
            (plan.Run(Key("base", "delta", name), scenes, SMALL | {"samples": n}), COMMANDS[name])
            for name, scenes, n in wanted
        ]
    )
    assert turns[6:] == [
        *["tuned change", "floor change"] * 2,
        *["floor change", "common zone", "tuned zone", "tuned zone"],
    ]
    assert [len(outcome.scenes.get("change", ())) for outcome in outcomes] == [0, 2, 3]


def test_storms_stalls_and_churn_end_in_sync(built):
    scenes = small("zonewise", "delta", "storm", "stall", "soak", stall_rounds=2, soak_changes=1000)
    [storm], stall, soak = (scenes.scenes[name] for name in ("storm", "stall", "soak"))
    assert storm["encodings"] <= ZONES * storm["changes"]
    assert [sample["stalled"] for sample in stall[:3]] == [0, 1, 1]
    assert stall[0]["resources"] == PROXIES * SERVICES
    # The frozen proxy finishes the read that it had begun, which may hold any part of the burst.
    assert (PROXIES - 1) * SERVICES <= stall[1]["resources"] <= PROXIES * SERVICES
    assert stall[2]["resources"] == (PROXIES - 1) * SERVICES  # one of them has stopped reading
    assert (soak[-1]["changes"], soak[-1]["proxies_replaced"]) == (1000, 10)


def test_a_server_with_other_priorities_is_caught(built):
    command = [*COMMANDS["zonewise"], "--default-mode", "disabled"]
    with pytest.raises(Failed, match="wrong or outdated assignment"):
        small("zonewise", "delta", "change", command=command)


def test_a_server_over_the_memory_limit_cannot_hold_the_size(built, tmp_path, capsys):
    key, results = Key("base", "delta", "tuned"), Results()
    run = plan.Run(key, ("rollout",), SMALL | {"memory-limit": 1})
    _measure([run], results, tmp_path / "results.json")
    outcome = results.outcome(key)
    assert f"{key} cannot hold this size: {outcome.cannot_hold}" in capsys.readouterr().err
    assert "memory" in outcome.cannot_hold
    assert "rollout" not in outcome.scenes


def test_a_real_envoy_acknowledges_each_changed_route():
    require_envoy()
    outcome = play(plan.Run(Key("30-routes", "delta"), ("routes",), {"routes": 30, "samples": 2}))
    assert len(outcome.scenes["routes"]) == 2
    assert outcome.scenes["build"][0]["rejections"] == 0


def test_ratios_come_from_medians_and_a_scene_is_replaced_alone(tmp_path):
    def add(server, scene, measure, *values):
        outcome = Outcome({scene: [{measure: value, "peak_rss": 1} for value in values]})
        results.add(Key("gateway", "delta", server), (scene,), outcome)

    results = Results()
    add("zonewise", "route", "seconds", 9)
    add("zonewise", "change", "cpu", 0.1, 0.2, 0.9)
    add("zonewise", "route", "seconds", 3)
    add("envoy-gateway", "change", "cpu", 0.4)
    add("envoy-gateway", "route", "seconds", 2)
    results.write(tmp_path / "results.json")
    results = Results.read(tmp_path / "results.json")

    table = tables(results)["figures"]
    assert "| 200 ms (100-900) | 400 ms | 0.5 |" in table
    assert "| 3 s | 2 s | **1.5** |" in table
    draw(results, tmp_path / "chart.svg")
    assert "400 ms" in xml.parse(tmp_path / "chart.svg").getroot().itertext()
