"""zonewise: an xDS control plane that gives each proxy priorities for its own location."""

import sys

from xds._released import Finder

sys.meta_path.insert(0, Finder)
