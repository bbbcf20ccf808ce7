"""The only place where these tests look inside the compiler.

A compiled function gives the same results with or without a plan, so results alone cannot show that
the compiler did anything.
"""

import contextlib
import gc
from dataclasses import dataclass, field
from unittest import mock

from autograd_nn.compiler.deferring import Deferring
from autograd_nn.compiler.plan import Plan
from autograd_nn.core.mode import MODE

# The files whose lines run in a call that already has its plan.
FILES = ("deferring.py", "recording.py", "pending.py", "plan.py", "program.py")


@dataclass
class Call:
    """How one call of a compiled function ran. The reasons are in the words of `explain()`."""

    plans: int = 0  # that ran to their end
    splits: list = field(default_factory=list)  # why work ran before the return or the update
    fallbacks: list = field(default_factory=list)  # why work ran op by op

    @property
    def is_planned(self):
        return self.plans > 0 and not self.fallbacks

    @property
    def is_whole(self):
        return self.is_planned and not self.splits


@contextlib.contextmanager
def watching():
    """A list that gains a `Call` as each compiled call ends. A call that runs plain adds none."""
    calls, stopped = [], []
    run, close = Plan.run, Deferring.close

    def watched_run(plan, recording):
        results = run(plan, recording)
        if results is None:
            stopped.append((recording.backend, len(recording.backend.log)))
        return results

    def watched_close(backend):
        close(backend)
        call = Call()
        for place, (reason, plan) in enumerate(backend.log):
            if reason == "a backward pass could not wait":
                call.fallbacks.append(reason)
            elif reason not in ("the function returned", "the optimizer stepped"):
                call.splits.append(reason)
            if isinstance(plan, str):
                call.fallbacks.append(plan)
            elif (backend, place) in stopped:
                call.fallbacks.append("the plan stopped")
            else:
                call.plans += 1
        calls.append(call)

    with (
        mock.patch.object(Plan, "run", watched_run),
        mock.patch.object(Deferring, "close", watched_close),
    ):
        yield calls


def plans_alive():
    gc.collect()
    return sum(type(item) is Plan for item in gc.get_objects())


def ops_are_waiting():
    return MODE.get().backend is not None
