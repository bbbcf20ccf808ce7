"""The only place where these tests look inside the compiler.

A compiled function gives the same results with or without a plan, so results alone cannot show that
the compiler did anything.
"""

import contextlib
import gc
from dataclasses import dataclass, field
from unittest import mock

from autograd_nn.compiler.plan import Plan
from autograd_nn.compiler.tape import Tape
from autograd_nn.core.pending import TAPE

# The files whose lines run in a call that already has its plan.
FILES = ("tape.py", "recording.py", "gradients.py", "plan.py", "program.py")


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
    run, close = Plan.run, Tape.close

    def watched_run(plan, recording):
        results = run(plan, recording)
        if results is None:
            stopped.append((recording.tape, len(recording.tape.log)))
        return results

    def watched_close(tape):
        close(tape)
        call = Call()
        for place, (reason, plan) in enumerate(tape.log):
            if reason == "a backward pass could not wait":
                call.fallbacks.append(reason)
            elif reason not in ("the function returned", "the optimizer stepped"):
                call.splits.append(reason)
            if isinstance(plan, str):
                call.fallbacks.append(plan)
            elif (tape, place) in stopped:
                call.fallbacks.append("the plan stopped")
            else:
                call.plans += 1
        calls.append(call)

    with (
        mock.patch.object(Plan, "run", watched_run),
        mock.patch.object(Tape, "close", watched_close),
    ):
        yield calls


def plans_alive():
    gc.collect()
    return sum(type(item) is Plan for item in gc.get_objects())


def ops_are_waiting():
    return TAPE.get() is not None
