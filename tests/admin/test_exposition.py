"""Metrics that are written in batches read back as one family."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from xds.admin.exposition import counter, exposed, gauge, summary

# More than are written at once, with all that must be escaped or might be taken for a format.
SERIES = [((f'a"\\\n%s{{}}é{n}', ""), n * 1e5 + 0.5) for n in range(2500)]


@pytest.mark.parametrize(
    "family",
    [
        lambda: counter("c", "Help.", SERIES, "zone", "backend"),
        lambda: gauge("g", "Help.", {"one": 1, 2: True}, "key"),
        lambda: gauge("alone", "Help.", 3),
        lambda: summary("s", "Help.", [(("a",), 2, 0.25)], "zone"),
    ],
)
async def test_what_is_written_is_read_back_the_same(family):
    text = (await exposed([family()], ())).decode()
    [read], made = text_string_to_metric_families(text), family()
    assert read.samples == list(made.samples) != []
    assert (read.name, read.type, text.count("# TYPE")) == (made.metric.name, made.metric.type, 1)
