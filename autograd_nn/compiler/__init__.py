"""`compile`: put off a function's ops, plan them, fuse them, and run the plan.

`deferring` is the back end. It gives `pending` arrays and writes a `recording`, which is looked up
among the `prefixes` of earlier ones. `plan` replays the trace `symbolic`ally, and `kernels.fusing`
makes kernels of the result. `replay` then skips the function's Python, where that is safe.
"""

from autograd_nn.compiler.function import compile

__all__ = ["compile"]
