"""Writing down what a function does, and undoing what it did."""

from autograd_nn.tracing.source import Source, calling_line
from autograd_nn.tracing.state import State
from autograd_nn.tracing.trace import Call, Slot, Trace, Tracer, replay

__all__ = ["Call", "Slot", "Source", "State", "Trace", "Tracer", "calling_line", "replay"]
