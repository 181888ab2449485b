"""Generated parts of the manual's pages."""

import re
from pathlib import Path


def replace_blocks(page: Path, blocks: dict[str, list[str]]) -> None:
    """Replaces what stands between each pair of markers."""
    text = page.read_text()
    for name, lines in blocks.items():
        block = "\n".join([f"<!-- {name} -->", *lines, f"<!-- /{name} -->"])
        text = re.sub(rf"(?s)<!-- {name} -->.*<!-- /{name} -->", lambda _, b=block: b, text)
    page.write_text(text)
