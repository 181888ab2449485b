"""Text from the input, made safe to show."""


def printable(line: str) -> str:
    """Escapes control characters, which could command a terminal or forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
