"""How the bytes of a watch are cut into batches."""

import asyncio
from unittest.mock import Mock

import aiohttp
import pytest

from xds.sources.kubernetes.watch import _with_rest_of_burst


@pytest.mark.parametrize(
    ("first", "later", "batch"),
    [
        (b"one\n", b"two\n", b"one\n"),
        (b"on", b"e\n", b"on"),
        (b"one\ntw", b"o\nthree\n", b"one\ntwo\nthree\n"),
        (b"one\ntw", b"", b"one\ntw"),  # the rest never comes, and what is whole goes on
    ],
)
async def test_only_a_burst_waits_for_more(first, later, batch):
    loop = asyncio.get_running_loop()
    content = aiohttp.StreamReader(Mock(_reading_paused=False), 1 << 16, loop=loop)
    loop.call_soon(content.feed_data, later)
    assert await _with_rest_of_burst(first, content) == batch
