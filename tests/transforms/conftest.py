import sys
import tracemalloc

import pytest

import autograd_nn as ag
from autograd_nn.kernels import numpy_only


@pytest.fixture
def no_loop(monkeypatch):
    """vmap gives the same by running its function once for each item, so results cannot tell."""

    def refuse(*args):
        raise AssertionError("vmap ran the function item by item.")

    monkeypatch.setattr(sys.modules[ag.vmap.__module__], "_one_by_one", refuse)


@pytest.fixture
def peak_bytes():
    def measure(function):
        # The kernels' pool keeps memory from one run to the next, which would hide it.
        with numpy_only():
            tracemalloc.start()
            try:
                function()
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    return measure
