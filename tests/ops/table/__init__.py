"""The table of ops. Each module here adds the rows of one family."""

import importlib
import pkgutil

from tests.ops.rows import ROWS

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["ROWS"]
