"""The stable way to write a formula that gave inf or NaN."""

from __future__ import annotations

from autograd_nn.core import Op
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import add, divide, multiply, sum_
from autograd_nn.nn.functional.activations import softmax_op
from autograd_nn.ops.binary import power
from autograd_nn.ops.elementwise import cbrt, exp, log, log1p, sin, sqrt
from autograd_nn.ops.products import matmul
from autograd_nn.ops.special import sigmoid_op

_SOFTPLUS = "For log(1 + exp(x)) use ag.softplus, and for log(exp(a) + exp(b)) np.logaddexp."
_LOGSUMEXP = "For log(sum(exp(x))) use ag.logsumexp."
_ROOT = (
    "The slope of a root is infinite at 0. Simplify it away (cbrt(x) ** 3 is x), switch to a "
    "series near 0 with np.where (cos(sqrt(x)) is 1 - x / 2 there), or bound its input from below."
)

# The op, the ops that must be among the few just before or after it, and the advice.
_ADVICE: list[tuple[Op, set[Op], str]] = [
    (exp, {sum_, log}, _LOGSUMEXP),
    (exp, {add, log}, _SOFTPLUS),
    (exp, {log1p}, _SOFTPLUS),
    (exp, {sum_}, "For exp(x) / sum(exp(x)) use F.softmax or F.log_softmax."),
    (exp, {add, divide}, "For 1 / (1 + exp(-x)) use ag.sigmoid."),
    (exp, set(), "ag.softplus, ag.logsumexp, ag.sigmoid and F.softmax never overflow."),
    (log, {softmax_op}, "For log(softmax(x)) use F.log_softmax, or F.cross_entropy on logits."),
    (log, {sigmoid_op}, "For log(sigmoid(x)) use -ag.softplus(-x)."),
    (log, {exp, divide}, "For log(softmax(x)) use F.log_softmax."),
    (log, {exp, sum_}, _LOGSUMEXP),
    (log, {multiply}, "For x * log(y), which is 0 at x = 0, use ag.xlogy."),
    (log, set(), "Its input must be positive. For log(1 + x) use np.log1p."),
    (sqrt, {sum_, divide}, "Use np.std or np.linalg.norm, whose gradients at 0 are 0."),
    (sqrt, {sum_}, "For sqrt(sum(x * x)) use np.linalg.norm, whose gradient at 0 is 0."),
    (sqrt, {matmul}, "For sqrt(x @ x) use np.linalg.norm, whose gradient at 0 is 0."),
    (sqrt, {add}, "For sqrt(a * a + b * b) use np.hypot or np.linalg.norm."),
    (sqrt, set(), _ROOT),
    (cbrt, set(), _ROOT),
    (power, {sum_}, "For sum(x * x) ** 0.5 use np.linalg.norm, whose gradient at 0 is 0."),
    (divide, {exp, sum_}, "For exp(x) / sum(exp(x)) use F.softmax."),
    (divide, {sin}, "For sin(x) / x use np.sinc(x / np.pi)."),
    (
        divide,
        set(),
        "Keep the divisor from 0 with np.maximum, or drop those elements with np.where.",
    ),
]


def advice_for(op: Op, node: Node | None, later: list[Op]) -> str | None:
    """Advice for `op`, from the ops before its node and those that followed."""
    around = set(later[:2])
    level = [node] if node and op is not exp else []  # What overflows is no matter.
    for _ in range(2):
        level = [parent for child in level for parent in child.parents if parent and parent.op]
        around.update(parent.op for parent in level if parent.op)
    return next((text for failed, needs, text in _ADVICE if failed is op and needs <= around), None)
