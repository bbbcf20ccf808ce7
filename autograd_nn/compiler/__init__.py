"""`compile`: record a function's ops, plan them, fuse them, and run the plan.

`tape` records and `trace` remembers what was recorded. `plan` replays a trace on `symbols`, which
gives a graph of array operations; `fusion` groups those, and `lowering` emits their kernels.
"""

from autograd_nn.compiler.function import compile

__all__ = ["compile"]
