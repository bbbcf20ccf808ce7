"""Timings beside the peers. Run one with `python -m benchmarks.NAME`, on a quiet machine."""
