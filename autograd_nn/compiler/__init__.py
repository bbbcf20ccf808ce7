"""`compile`: record a function's ops, plan them, fuse them, and run the plan.

`tape` records and `trace` remembers what was recorded. `plan` replays a trace on symbols, as
`tracing` says, and `kernels.fusing` makes kernels of the result.
"""

from autograd_nn.compiler.function import compile

__all__ = ["compile"]
