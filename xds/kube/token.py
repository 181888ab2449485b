"""The claims of a JSON Web Token, such as a service account's."""

from base64 import urlsafe_b64decode

import msgspec


class Claims(msgspec.Struct):
    sub: str
    exp: int = 0  # seconds since the epoch; 0 if it never expires


def unverified_claims(token: str) -> Claims | None:
    """Reads the claims without checking the signature. None if the token is no JWT."""
    try:
        _, payload, _ = token.split(".")
        return msgspec.json.decode(urlsafe_b64decode(payload + "=="), type=Claims)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
