"""Automatic differentiation on NumPy, and a small deep-learning framework on top."""

import os
from importlib import import_module

import lazy_loader

import_module(f"{__name__}.ops")  # It fills the table in which NumPy's functions are looked up.

# `__init__.pyi` lists the names. Each loads on first use, so that importing the engine is quick.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("checks", "sklearn", "training", "transforms")]

# A rank that fails must end the MPI job even if it has not got as far as `fit`. MPICH's
# launcher would wait for ever, and `python -m mpi4py` helps only once MPI has started.
if "PMI_SIZE" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ:
    import_module(f"{__name__}.training")
