"""SciPy's functions, with its names and signatures, for Tensors as well as plain arrays."""

import lazy_loader

# `__init__.pyi` lists the modules. Each loads on first use, and SciPy's own with it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
