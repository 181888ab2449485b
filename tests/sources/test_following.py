import asyncio
import shutil
from contextlib import asynccontextmanager
from itertools import count

import pytest

from tests.support.objects import service, to_yaml
from xds.kube.core import Service
from xds.sources.files import Catalog, FileSource, content, source, watch


def text(**ports):
    return to_yaml(*(service(name, ports=[{"port": port}]) for name, port in ports.items()))


class Followed:
    def __init__(self, paths):
        self.source = FileSource(paths)
        self.ports = {}
        self.history = []

    def emit(self, changes):
        for change in (each for each in changes if each.kind is Service):
            name = change.key[1]
            port = change.value and change.value.spec.ports[0].port
            self.history.append((name, port))
            self.ports[name] = port
            if port is None:
                del self.ports[name]

    async def until(self, condition):
        for _ in range(3000):
            if condition():
                return
            await asyncio.sleep(0.01)
        pytest.fail(f"still {self.ports}, with problems {self.source.problems()}")

    async def becomes(self, **ports):
        await self.until(lambda: self.ports == ports)

    async def reports(self, part):
        await self.until(lambda: any(part in str(p) for p in self.source.problems()))


@asynccontextmanager
async def following(*paths):
    followed, synced = Followed(paths), asyncio.Event()
    task = asyncio.create_task(followed.source.run(followed.emit, synced.set))
    try:
        await asyncio.wait_for(synced.wait(), 30)
        await asyncio.sleep(0.1)  # so that changes are usually met by events, not by the first look
        yield followed
        assert not task.done()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "config/a.yaml"
    path.parent.mkdir()
    path.write_text(text(web=1))
    return path


def in_place(path, new):
    path.write_text(new)


def by_rename(path, new):
    path.with_name("draft.tmp").write_text(new)
    path.with_name("draft.tmp").replace(path)


def with_backup(path, new):
    backup = path.rename(path.with_name(path.name + "~"))
    path.write_text(new)
    backup.unlink()


@pytest.mark.parametrize("save", [in_place, by_rename, with_backup])
@pytest.mark.parametrize("named", ["file", "directory"])
async def test_every_save_of_an_editor_is_followed(file, save, named):
    async with following(file if named == "file" else file.parent) as followed:
        for port in (2, 3, 4):
            save(file, text(web=port))
            await followed.becomes(web=port)
    assert followed.history == [("web", 1), ("web", 2), ("web", 3), ("web", 4)]


@pytest.mark.parametrize("named", ["a.yaml", "."])
async def test_a_configmap_is_followed_through_its_symlink_swaps(tmp_path, named):
    def mount(version):
        (tmp_path / f"..{version}").mkdir()
        (tmp_path / f"..{version}/a.yaml").write_text(text(web=version))
        (tmp_path / "..data_tmp").symlink_to(f"..{version}")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")
        shutil.rmtree(tmp_path / f"..{version - 1}", ignore_errors=True)

    mount(1)
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    async with following(tmp_path / named) as followed:
        for version in (2, 3):
            mount(version)
            await followed.becomes(web=version)
    assert followed.history == [("web", 1), ("web", 2), ("web", 3)]


async def test_a_link_is_followed_to_its_target_and_to_a_new_one(file, tmp_path):
    (tmp_path / "links").mkdir()
    link = tmp_path / "links/current"
    link.symlink_to(file.parent)
    async with following(link) as followed:
        file.write_text(text(web=2))
        await followed.becomes(web=2)
        (tmp_path / "next").mkdir()
        (tmp_path / "next/a.yaml").write_text(text(web=3))
        link.with_name("new").symlink_to("../next")
        link.with_name("new").replace(link)
        await followed.becomes(web=3)


async def test_new_subdirectories_are_read_followed_and_withdrawn(file):
    async with following(file.parent) as followed:
        deep = file.parent / "team/api"
        deep.mkdir(parents=True)
        for port in (1, 2):
            (deep / "b.yml").write_text(text(api=port))
            await followed.becomes(web=1, api=port)
        shutil.rmtree(deep.parent)
        await followed.becomes(web=1)


async def test_a_renamed_file_never_takes_its_objects_away(file):
    async with following(file.parent) as followed:
        file.rename(file.with_name("z.yaml")).write_text(text(web=2))
        await followed.becomes(web=2)
        file.with_name("z.yaml").rename(file.with_name("z.disabled"))
        await followed.becomes()
    assert followed.history == [("web", 1), ("web", 2), ("web", None)]


@pytest.mark.parametrize("named", ["file", "directory"])
async def test_a_named_path_that_is_gone_keeps_its_content_until_it_returns(file, named):
    async with following(file if named == "file" else file.parent) as followed:
        shutil.rmtree(file.parent)
        await followed.reports("no such file or directory")
        await followed.until(lambda: followed.source.staleness() > 0)
        file.parent.mkdir()
        for port in (2, 3):
            file.write_text(text(web=port))
            await followed.becomes(web=port)
        await followed.until(lambda: not followed.source.staleness())
        assert followed.source.problems() == []
    assert followed.history == [("web", 1), ("web", 2), ("web", 3)]


async def test_a_file_that_is_emptied_and_written_later_wipes_nothing(file):
    async with following(file) as followed:
        with file.open("w") as slow_writer:
            await followed.reports("is empty, so its last content is kept")
            slow_writer.write(text(web=2))
        await followed.becomes(web=2)
        file.write_text("# nothing\n")
        await followed.becomes()
    assert followed.history == [("web", 1), ("web", 2), ("web", None)]


async def test_a_half_written_file_wipes_nothing(file, monkeypatch):
    monkeypatch.setattr(source, "SETTLE_SECONDS", 60)
    file.write_text(text(api=1, web=1))
    async with following(file) as followed:
        with file.open("w") as slow_writer:
            print(text(api=2), file=slow_writer, flush=True)
            await asyncio.sleep(0.3)
            slow_writer.write("---\n" + text(web=2))
        await followed.becomes(api=2, web=2)
    assert followed.history[2:] == [("api", 2), ("web", 2)]


async def test_a_file_that_is_rewritten_without_pause_can_still_lose_an_object(file):
    file.write_text(text(api=1, web=1))
    async with following(file) as followed:
        ports = count(2)
        await followed.until(
            lambda: by_rename(file, text(web=next(ports))) or "api" not in followed.ports
        )
    assert followed.ports["web"] > 1


async def test_changes_still_arrive_when_the_system_has_no_watch_to_give(file, monkeypatch):
    def refuse(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watch, "awatch", refuse)
    async with following(file) as followed:
        await followed.reports("cannot watch files")
        file.write_text(text(web=2))
        await followed.becomes(web=2)


@pytest.mark.parametrize(
    ("broken", "error"),
    [
        (text(web=2) + "---\nkind: [\n", ":10: is not valid YAML"),
        (text(web=0), ":8: Service shop/web: spec.ports[0].port: must be at least"),
    ],
)
async def test_changes_wait_while_any_file_has_an_error(file, broken, error):
    async with following(file.parent) as followed:
        file.write_text(broken)
        await followed.reports(f"{file}{error}")
        file.with_name("b.yaml").write_text(text(api=1) + "---\nno: kind\n")
        await followed.reports("b.yaml:10: skipped")
        await followed.reports(f"{file}: until this file is mended")
        assert followed.ports == {"web": 1}
        assert followed.source.staleness() > 0
        file.with_name("b.yaml").write_text(text(api=1))
        file.write_text(text(web=3))
        await followed.becomes(web=3, api=1)
        await followed.until(lambda: not followed.source.problems())
        assert followed.source.staleness() == 0


async def test_when_the_later_of_two_objects_goes_the_earlier_returns(file):
    file.with_name("b.yaml").write_text(text(web=2))
    async with following(file.parent) as followed:
        await followed.reports("is replaced by another")
        file.with_name("b.yaml").unlink()
        await followed.becomes(web=1)
        assert followed.source.problems() == []
    assert followed.history == [("web", 2), ("web", 1)]


async def test_only_the_changed_document_of_the_changed_file_is_read(file, monkeypatch):
    for n in range(20):
        file.with_name(f"other-{n}.yaml").write_text(text(**{f"other-{n}": 1}))
    file.write_text(text(api=1, web=1, db=1))
    await asyncio.sleep(0.1)
    async with following(file.parent) as followed:
        files, objects = [], []
        read, parse = Catalog.read, content.parse
        monkeypatch.setattr(Catalog, "read", lambda *a: files.append(a[1]) or read(*a))
        monkeypatch.setattr(content, "parse", lambda raw: objects.append(raw) or parse(raw))
        by_rename(file, text(api=1, web=2, db=1))
        await followed.until(lambda: followed.ports["web"] == 2)
    assert set(files) == {str(file)}
    assert [raw["metadata"]["name"] for raw in objects] == ["web"]
