"""Random programs with one corrupted rule, written once for NumPy, PyTorch and JAX."""

from dataclasses import dataclass, replace

import numpy as np


def softmax(xp, x):
    shifted = xp.exp(x - xp.amax(x))
    return shifted / xp.sum(shifted)


def sigmoid(xp, x):
    return xp.exp(-xp.logaddexp(0 * x, -x))


# For each op, its forward function and a rule for each input. `xp` is the array library.
OPS = {
    "square": (lambda xp, x: x * x, lambda xp, g, y, x: 2 * x * g),
    "cube": (lambda xp, x: x**3, lambda xp, g, y, x: 3 * x**2 * g),
    "reciprocal": (lambda xp, x: 1 / x, lambda xp, g, y, x: -g * y * y),
    "root": (lambda xp, x: xp.sqrt(xp.abs(x)), lambda xp, g, y, x: g * y / (2 * x)),
    "exp": (lambda xp, x: xp.exp(x), lambda xp, g, y, x: g * y),
    "log": (lambda xp, x: xp.log(xp.abs(x)), lambda xp, g, y, x: g / x),
    "sin": (lambda xp, x: xp.sin(x), lambda xp, g, y, x: g * xp.cos(x)),
    "cos": (lambda xp, x: xp.cos(x), lambda xp, g, y, x: -g * xp.sin(x)),
    "tanh": (lambda xp, x: xp.tanh(x), lambda xp, g, y, x: g * (1 - y * y)),
    "arctan": (lambda xp, x: xp.arctan(x), lambda xp, g, y, x: g / (1 + x * x)),
    "sigmoid": (sigmoid, lambda xp, g, y, x: g * y * sigmoid(xp, -x)),
    "softplus": (lambda xp, x: xp.logaddexp(0 * x, x), lambda xp, g, y, x: g * sigmoid(xp, x)),
    "relu": (lambda xp, x: x * (x > 0), lambda xp, g, y, x: g * (x > 0)),
    "abs": (lambda xp, x: xp.abs(x), lambda xp, g, y, x: g * xp.sign(x)),
    "affine": (lambda xp, x: 0.7 * x + 1.3, lambda xp, g, y, x: 0.7 * g),
    "transpose": (lambda xp, x: 1 * x.T, lambda xp, g, y, x: g.T),
    "centre": (lambda xp, x: x - xp.mean(x), lambda xp, g, y, x: g - xp.mean(g)),
    "softmax": (softmax, lambda xp, g, y, x: y * (g - xp.sum(g * y))),
    "normalise": (
        lambda xp, x: x / xp.sqrt(xp.sum(x * x)),
        lambda xp, g, y, x: (g - y * xp.sum(g * y)) / xp.sqrt(xp.sum(x * x)),
    ),
    "add": (lambda xp, a, b: a + b, lambda xp, g, y, a, b: g, lambda xp, g, y, a, b: g),
    "subtract": (lambda xp, a, b: a - b, lambda xp, g, y, a, b: g, lambda xp, g, y, a, b: -g),
    "multiply": (
        lambda xp, a, b: a * b,
        lambda xp, g, y, a, b: g * b,
        lambda xp, g, y, a, b: g * a,
    ),
    "divide": (
        lambda xp, a, b: a / b,
        lambda xp, g, y, a, b: g / b,
        lambda xp, g, y, a, b: -g * y / b,
    ),
    "matmul": (
        lambda xp, a, b: a @ b,
        lambda xp, g, y, a, b: g @ b.T,
        lambda xp, g, y, a, b: a.T @ g,
    ),
}
SHAPE = (2, 2)
CORNER = np.array([[0.0, 1.0], [0.0, 0.0]])

# Each changes a rule's result. `size` is the relative error, for those that have one.
FAULTS = {
    "factor": lambda xp, share, size: share * (1 + size),
    "one element": lambda xp, share, size: share * (1 + size * xp.asarray(CORNER)),
    "leak": lambda xp, share, size: share + size * xp.mean(share),
    "sign": lambda xp, share, size: -share,
    "zero": lambda xp, share, size: 0 * share,
    "transposed": lambda xp, share, size: share.T,
}
FAULT_ODDS = [0.35, 0.2, 0.15, 0.1, 0.1, 0.1]


@dataclass(frozen=True)
class Fault:
    step: int
    argument: int
    kind: str
    size: float


@dataclass(frozen=True)
class Program:
    """Each step is an op and the positions of its inputs among all the values so far."""

    inputs: tuple
    steps: tuple
    summed: bool
    fault: Fault | None

    @property
    def twin(self):
        return replace(self, fault=None)

    def name(self, step):
        return f"{self.steps[step][0]}_{step}"

    def rules(self, step):
        rules, fault = list(OPS[self.steps[step][0]][1:]), self.fault
        if fault and fault.step == step:
            right, spoil = rules[fault.argument], FAULTS[fault.kind]
            rules[fault.argument] = lambda xp, *values: spoil(xp, right(xp, *values), fault.size)
        return rules

    def function(self, make_op):
        """The program, with ops from `make_op(name, forward, rules)`."""
        ops = [
            make_op(self.name(i), OPS[op][0], self.rules(i)) for i, (op, _) in enumerate(self.steps)
        ]

        def run(*values):
            for op, (_, sources) in zip(ops, self.steps, strict=True):
                values += (op(*(values[i] for i in sources)),)
            return values[-1].sum() if self.summed else values[-1]

        return run

    def evaluate(self):
        """Every value, and the Jacobian that the rules claim, with no library's engine."""
        values = list(self.inputs)
        for op, sources in self.steps:
            values.append(OPS[op][0](np, *(values[i] for i in sources)))
        rows = []
        for seed in np.ones((1, CORNER.size)) if self.summed else np.eye(CORNER.size):
            grads = [*np.zeros((len(values) - 1, *SHAPE)), seed.reshape(SHAPE)]
            for step, (_, sources) in reversed(list(enumerate(self.steps))):
                at = len(self.inputs) + step
                for source, rule in zip(sources, self.rules(step), strict=True):
                    grads[source] += rule(np, grads[at], values[at], *(values[i] for i in sources))
            rows.append(grads[: len(self.inputs)])
        return np.array(values), np.array(rows)

    def matters(self):
        """Whether the fault changes some entry of the Jacobian by 1e-6 of its size or more."""
        with np.errstate(all="ignore"):
            wrong, right = self.evaluate()[1], self.twin.evaluate()[1]
        return bool(((wrong != right) & (np.abs(wrong - right) >= 1e-6 * np.abs(right))).any())


def generate(rng, decades=8):
    """A program of 2 to 10 ops whose values and gradients are finite, with a fault in one rule.

    Inputs are from 10**-decades to 10**decades in size. In a third of the programs each element
    has a size of its own.
    """
    while True:
        shape = SHAPE if rng.random() < 1 / 3 else ()
        inputs = tuple(
            10 ** rng.uniform(-decades, decades, shape)
            * rng.uniform(0.5, 1.5, SHAPE)
            * rng.choice([-1, 1], SHAPE)
            for _ in range(rng.integers(1, 3))
        )
        steps = []
        for op in rng.choice(list(OPS), rng.integers(2, 11)):
            latest = len(inputs) + len(steps) - 1
            sources = [latest, *rng.integers(0, latest + 1, len(OPS[op]) - 2)]
            steps.append((str(op), tuple(rng.permutation(sources))))
        step = int(rng.integers(len(steps)))
        fault = Fault(
            step,
            int(rng.integers(len(steps[step][1]))),
            str(rng.choice(list(FAULTS), p=FAULT_ODDS)),
            float(rng.choice([-1, 1]) * 10 ** rng.uniform(-4, 0)),
        )
        if fault.kind == "leak" and steps[step][0] in ("centre", "softmax"):
            continue  # These rules' results have mean 0, so a leak would leave them right.
        program = Program(inputs, tuple(steps), bool(rng.random() < 0.5), fault)
        with np.errstate(all="ignore"):
            if all(np.isfinite(part).all() for part in program.twin.evaluate()):
                return program
