"""Arrays in, arrays out."""

from numpy import matmul

__all__ = ["matmul"]
