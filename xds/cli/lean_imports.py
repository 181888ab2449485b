"""Spares the server the parts of its libraries that it never uses, and so time and memory.

Only `serve` imports this way. The other commands, and programs that import `xds`, get the
libraries whole.
"""

import dataclasses
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec, module_from_spec
from typing import Any

import pydantic.dataclasses
from betterproto2 import Message


@contextmanager
def lean_imports() -> Iterator[None]:
    """It holds for the modules that are first imported inside."""
    # The package's own file loads the synchronous client, which `kubernetes.aio` does not need.
    if spec := find_spec("kubernetes"):
        sys.modules.setdefault("kubernetes", module_from_spec(spec))
    # betterproto2 would resolve all of a class's annotations once for each of its fields.
    resolve: Any = cache(vars(Message)["_type_hints"].__func__)
    Message._type_hints = classmethod(resolve)  # type: ignore[method-assign,assignment]
    # The Envoy classes are generated for pydantic. betterproto2 writes the same bytes from plain
    # dataclasses, and values are checked where objects are read.
    names = vars(pydantic.dataclasses)
    validating, names["dataclass"] = names["dataclass"], _plain_dataclass
    gc.disable()  # nearly all that an import makes is kept
    try:
        yield
    finally:
        names["dataclass"] = validating
        gc.freeze()
        gc.enable()


def _plain_dataclass(config: object, **options: bool) -> Callable[[Any], Any]:
    """A class becomes one with its first instance, since few of the API's are ever used."""

    def decorate(cls: Any) -> Any:
        def first_instance(self: object, /, *args: object, **kwargs: object) -> None:
            del cls.__init__
            dataclasses.dataclass(**options)(cls).__init__(self, *args, **kwargs)

        cls.__init__ = first_instance
        return cls

    return decorate
