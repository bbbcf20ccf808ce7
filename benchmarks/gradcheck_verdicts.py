"""How often each library's checker is right, on corrupted programs and their correct twins.

    python -m benchmarks.gradcheck_verdicts [--programs 1000] [--seed N] [--decades 8]

Every checker runs in float64 with its default settings. It takes a few minutes.
"""

import argparse
import warnings
from collections import Counter
from functools import partial

import numpy as np

import autograd_nn as ag
from benchmarks.gradcheck_programs import generate


def our_op(name, forward, rules):
    return ag.primitive(partial(forward, np), *(partial(rule, np) for rule in rules), name=name)


def check_with_ours(program):
    """The verdict, and the ops that are blamed."""
    report = ag.gradcheck(program.function(our_op), program.inputs, raise_exception=False)
    return report.verdict, {culprit.op for culprit in report.culprits}


def check_with_torch(program):
    import torch

    def make_op(name, forward, rules):
        class Op(torch.autograd.Function):
            @staticmethod
            def forward(ctx, *inputs):
                out = forward(torch, *inputs)
                ctx.save_for_backward(out, *inputs)
                return out

            @staticmethod
            def backward(ctx, g):
                return tuple(rule(torch, g, *ctx.saved_tensors) for rule in rules)

        return Op.apply

    inputs = tuple(torch.tensor(x, requires_grad=True) for x in program.inputs)
    passed = torch.autograd.gradcheck(program.function(make_op), inputs, raise_exception=False)
    return "pass" if passed else "fail", set()


def check_with_jax(program):
    import jax
    import jax.numpy as jnp
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)

    def make_op(name, forward, rules):
        def saving(*inputs):
            out = forward(jnp, *inputs)
            return out, (out, *inputs)

        op = jax.custom_vjp(lambda *inputs: forward(jnp, *inputs))
        op.defvjp(saving, lambda saved, g: tuple(rule(jnp, g, *saved) for rule in rules))
        return op

    try:
        check_grads(program.function(make_op), program.inputs, order=1, modes=["rev"])
    except AssertionError:
        return "fail", set()
    return "pass", set()


CHECKERS = {"autograd_nn": check_with_ours, "PyTorch": check_with_torch, "JAX": check_with_jax}


def tally(check, programs):
    counts = Counter()
    for program in programs:
        verdict, blamed = check(program)
        counts["matters" if program.matters() else "harmless", verdict] += 1
        counts["failures"] += verdict == "fail"
        counts["named"] += verdict == "fail" and blamed == {program.name(program.fault.step)}
        counts["twin", check(program.twin)[0]] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=271828)
    parser.add_argument("--decades", type=float, default=8, help="inputs span 10**±decades")
    parser.add_argument("--checkers", nargs="+", default=list(CHECKERS), choices=list(CHECKERS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    rng = np.random.default_rng(args.seed)
    programs = [generate(rng, args.decades) for _ in range(args.programs)]
    matter = sum(program.matters() for program in programs)
    results = [tally(CHECKERS[name], programs) for name in args.checkers]
    groups = ("matters", "harmless", "twin")
    rows = {
        f"corrupted and passed, of the {matter} whose Jacobian changes": lambda c: c[
            "matters", "pass"
        ],
        f"correct and failed, of {len(programs)}": lambda c: c["twin", "fail"],
        f"inconclusive, of {2 * len(programs)}": lambda c: sum(
            c[group, "inconclusive"] for group in groups
        ),
        "failures of corrupted programs that name the right op and no other": lambda c: (
            f"{c['named']} of {c['failures']}"
        ),
    }
    print(f"| | {' | '.join(args.checkers)} |\n| --- |{' ---: |' * len(results)}")
    for label, cell in rows.items():
        print(f"| {label} | {' | '.join(str(cell(counts)) for counts in results)} |")


if __name__ == "__main__":
    main()
