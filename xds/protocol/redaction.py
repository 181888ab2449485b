"""A proxy's complaint may quote what it was sent, and what it was sent may be a private key."""

import re

from xds.model.resource import ResourceType

_MARK = "[redacted]"
_PEM = re.compile(r"-----BEGIN.*?(?:-----END[^-]*-----|\Z)", re.DOTALL)
_RUN = re.compile(r"[A-Za-z0-9+/=\\\n]{24,}")  # over line breaks, real or escaped
_QUOTATION = re.compile(r"""["{\\].*""", re.DOTALL)


def redacted(kind: ResourceType, message: str) -> str:
    """Returns a NACK's message, which for a secret is cut before any quotation."""
    message = _PEM.sub(_MARK, message)
    if kind is ResourceType.SECRET:
        message = _QUOTATION.sub(_MARK, message)
    return _RUN.sub(lambda run: _MARK if _is_base64(run[0]) else run[0], message)


def _is_base64(run: str) -> bool:
    """Whether a word looks like encoded key material.

    Names of resources have no capitals, and names of types have few.
    """
    return 5 * sum(map(str.isupper, run)) > len(run)
