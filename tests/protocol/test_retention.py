import pytest

from xds.model.limits import Limits
from xds.model.resource import NEVER_SENT, Resource
from xds.protocol.retention import names_in, note_on


@pytest.mark.parametrize("with_backups", [1, 100, 3000])
def test_a_note_recalls_every_cluster_that_takes_no_assignment(with_backups):
    by_eds = [f"httproute/shop/r{number}/shop/s{number}:80" for number in range(3000)]
    others = {name + suffix for name in by_eds[:with_backups] for suffix in ("#again", "#all")}
    others |= {"httproute/shop/far/backend/shop/far", "httproute/shop/far/backend/shop/far#all"}
    note = note_on(Resource(name, "0", b"") for name in others)
    recalled = names_in("0123456789abcdef" + note, by_eds)
    assert others <= recalled
    assert len(recalled) <= 1.5 * len(others) + 10
    assert len(NEVER_SENT + note) <= Limits().name_length


@pytest.mark.parametrize("version", ["", "42", "2027-01-01T00:00:00.5Z/7", "v1.eJw", "a.é"])
def test_another_servers_version_names_nothing(version):
    assert names_in(version, ["web"]) == set()
