"""The server's modules, imported the way that `zonewise serve` imports them."""

from importlib import import_module

from xds.cli.lean_imports import lean_imports

import_module("xds.cli.serve")
with lean_imports():
    import_module("xds.app")
