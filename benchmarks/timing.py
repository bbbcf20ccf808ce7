"""Taking times and peaks of memory, and printing them as Markdown tables."""

import itertools
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


def median_ms(step: Callable[[], Any], seconds: float = 0.3) -> float:
    # One library's idle threads keep spinning for a while, and would slow the next one.
    time.sleep(0.15)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times) < 5:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def cycling(step: Callable[..., Any], batches: Iterable[Any]) -> Callable[[], Any]:
    """`step` on one batch after another."""
    return itertools.starmap(step, itertools.cycle(batches)).__next__


def print_row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: Any) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def peak_megabytes() -> float:
    """The most memory that this process has held. On Linux, `ru_maxrss` starts at its parent's."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
