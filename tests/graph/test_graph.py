import asyncio

from xds.graph.graph import Graph
from xds.graph.view import Change, Index
from xds.graph.warming import warmed
from xds.sources.overlay import overlay


class Notes(list):
    __hash__ = object.__hash__
    changed = list.append


def put(graph, **numbers):
    graph.apply(Change(int, (name,), value) for name, value in numbers.items())
    graph.settle()


def parity(view, name):
    return view.get(int, name) % 2


def word(view, name):
    return ["even", "odd"][view.derive(parity, name)]


def test_an_equal_result_stops_a_change_from_spreading():
    graph, notes = Graph(), Notes()
    put(graph, x=1)
    held = graph.hold(notes, "x", word, "x")
    put(graph, x=3)
    assert (notes, graph.computed["parity"], graph.computed["word"]) == ([], 2, 1)
    put(graph, x=4)
    assert (notes, held.value) == (["x"], "even")


def test_a_failing_computation_keeps_its_last_value_spares_the_rest_and_recovers(caplog):
    graph, notes = Graph(), Notes()
    put(graph, x=1, y=1)
    x, y = (graph.hold(notes, name, word, name) for name in "xy")
    put(graph, x=None, y=2)
    assert (x.value, y.value) == ("odd", "even")
    assert "kept the last value of word('x',)" in caplog.text
    put(graph, x=2)
    assert x.value == "even"


def test_the_first_source_wins_and_its_deletion_uncovers_the_second():
    seen = []
    first, second = overlay(2, lambda changes: seen.extend(change.value for change in changes))
    for emit, value in ((first, 1), (second, 2), (first, None), (second, None)):
        emit([Change(int, ("x",), value)])
    assert seen == [1, 1, 2, None]


def shout(view, name):
    return view.derive(word, name).upper()


def test_a_failure_is_one_problem_that_names_its_cause_for_as_long_as_it_lasts():
    graph, notes = Graph(), Notes()
    put(graph, x=1)
    held = [graph.hold(notes, "x", function, "x") for function in (shout, word)]
    put(graph, x=None)
    (problem,) = graph.failures()
    assert "parity('x',)" in problem.cause
    assert "TypeError" in problem.cause
    assert graph.failed == {"parity": 2}  # one for each held value
    put(graph, x=2)
    assert graph.failures() == []
    put(graph, x=None)
    graph.release(notes, held[0])
    assert len(graph.failures()) == 1
    graph.release(notes, held[1])
    assert graph.failures() == []


def test_keys_are_read_again_only_when_one_comes_or_goes():
    by_parity = Index(int, lambda number: [number % 2])

    def keys(view):
        return view.keys(int), view.keys(by_parity)

    graph = Graph()
    put(graph, x=1)
    held = graph.hold(Notes(), None, keys)
    put(graph, x=3)
    assert graph.computed["keys"] == 3
    put(graph, x=2)
    assert held.value == ({("x",)}, {0})
    put(graph, x=None, y=1)
    assert held.value == ({("y",)}, {1})


def words(view):
    return [view.derive(word, name) for (name,) in sorted(view.keys(int))]


async def test_warming_in_stretches_repeats_no_part_and_follows_changes_between_them(monkeypatch):
    monkeypatch.setattr("xds.graph.warming._STRETCH_SECONDS", 1e-9)
    graph = Graph()
    put(graph, a=1, b=2, c=3, d=4)

    async def edit():
        while not graph.computed["parity"] > 2:
            await asyncio.sleep(0)
        put(graph, a=2)

    editing = asyncio.create_task(edit())
    async with warmed(graph, words):
        assert editing.done()
        before = graph.computed.total()
        assert graph.derive(words) == ["even", "even", "odd", "even"]
        assert graph.computed.total() == before
    assert graph.computed["get"] == 5
    assert (len(graph), graph.failures()) == (0, [])
