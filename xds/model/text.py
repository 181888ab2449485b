"""Text from the input, made safe to show."""


def printable(line: str) -> str:
    """Spells out line breaks, terminal escapes and the marks that reorder text."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
