"""Ctrl-C at a chosen moment, as a real signal."""

import contextlib
import signal


@contextlib.contextmanager
def ctrl_c_after(seconds):
    """Send SIGINT to whichever handler it has by then."""
    before = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    # A shell starts background jobs with SIGINT ignored.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, before)
        signal.signal(signal.SIGINT, usual)
