"""HIPS autograd's names and signatures, so that its programs move by changing their imports."""

import lazy_loader

# `__init__.pyi` lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
