"""Loading and compiling the native code, which a `fork` waits for.

Imports, Numba and LLVM all hold locks. A child that was forked while another thread held one would
wait for it for ever, as that thread is not there to release it.
"""

from __future__ import annotations

# Hooks that are registered later run first. So a fork takes our lock before logging's, which the
# thread that we wait for may yet need.
import logging  # noqa: F401
import os
import threading
from functools import cache
from importlib import import_module

LOADING = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release
    )


@cache
def load_native() -> None:
    """Import Numba and all that emitters import from `native`, so that theirs take no lock."""
    with LOADING:
        for name in ("driver", "nest", "scalar", "tile", "transpose"):
            import_module(f"autograd_nn.kernels.native.{name}")
