"""What `.explain()` says."""

from __future__ import annotations

import itertools
from typing import Any


class Explanation(str):
    """Text that a prompt or a notebook shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def describe(log: list[Any] | None) -> Explanation:
    if log is None:
        return Explanation("The function has not been compiled: it has yet to be called.")
    if not log:
        return Explanation("The latest call had no op on Tensors that could wait.")
    sections = []
    for (reason, plan), repeats in itertools.groupby(log):
        count = len(list(repeats))
        title = f"Ran when {reason}" + (f" ({count} times)" if count > 1 else "")
        if isinstance(plan, str):
            sections.append(f"{title}: op by op, as {plan}.")
        else:
            sections.append(_describe_plan(title, plan))
    return Explanation("\n\n".join(sections))


def _describe_plan(title: str, plan: Any) -> str:
    times = itertools.zip_longest(plan.program.labels, plan.seconds, fillvalue=0.0)
    lines = [f"{title}: {sum(plan.seconds) * 1e6:,.0f} µs, timed part by part."]
    for _, group in itertools.groupby(times, lambda pair: id(pair[0])):
        labels, seconds = zip(*group, strict=True)
        how, ops, shape, why = labels[0]
        size = "" if shape is None else "×".join(map(str, shape)) or "scalar"
        reason = f" (not fused: {why})" if why else ""
        row = f"{sum(seconds) * 1e6:>10,.1f} µs  {how:<6}  {size:<16}  {', '.join(ops)}{reason}"
        lines.append(row.rstrip())
    return "\n".join(lines)
