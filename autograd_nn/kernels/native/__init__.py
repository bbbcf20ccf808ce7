"""The machine code: the inner loops, and the driver that runs them on the pool's threads.

Only this package imports Numba, and nothing imports this package until large work arrives.
"""
