"""Protobuf fields as bytes. A message is its fields joined, so parts can be cached."""


def varint(value: int) -> bytes:
    if value < 0x80:
        return b"%c" % value
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def header(number: int, length: int) -> bytes:
    """What precedes a string or a message of this length."""
    if number < 16 and length < 128:
        return bytes((number << 3 | 2, length))
    return varint(number << 3 | 2) + varint(length)


def nested(number: int, content: bytes) -> bytes:
    if number < 16 and len(content) < 128:
        return b"%c%c%b" % (number << 3 | 2, len(content), content)
    return header(number, len(content)) + content


def text(number: int, value: str) -> bytes:
    return nested(number, value.encode()) if value else b""


def integer(number: int, value: int) -> bytes:
    return varint(number << 3) + varint(value) if value else b""
