"""The ways in which courses write a forward and a backward pass, each behind the same two calls."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn import tree
from autograd_nn.checks.mistakes.code import code_of, lines_run
from autograd_nn.core import value_of

_CACHE = re.compile("cache|ctx|memo|saved")
_ZEROING = ("zero_grad", "zero_grads", "zero_gradients", "reset_grads", "clear_grads", "cleargrads")


class Pass(NamedTuple):
    """What a forward pass gave."""

    outputs: list[Any]
    cache: object
    arguments: Sequence[Any]


class Form:
    """A layer: an object with `forward` and `backward`, or two functions.

    Attributes:
        owner: The object that holds parameters and state, if there is one.
        upstream: The parameters of `backward` that take the outputs' gradients.
        is_packed: Several outputs' gradients go to `backward` as one tuple.
    """

    is_packed = needs_upstream = False
    is_loss = True

    def __init__(
        self, owner: object, forward: Callable[..., Any], backward: Callable[..., Any]
    ) -> None:
        self.owner, self.forward, self.backward = owner, forward, backward
        named = backward if owner is None else owner if isinstance(owner, type) else type(owner)
        self.name: str = getattr(named, "__name__", None) or getattr(
            code_of(named), "co_name", "backward"
        )
        self.inputs = [x.name for x in _positional(forward)]
        self._slots = [x for x in _positional(backward) if x.default is x.empty]
        self._optional = [x for x in _positional(backward) if x.default is not x.empty]
        names = [x.name for x in self._slots]
        self._cache = next(filter(_CACHE.search, names), None)
        if owner is None and self._cache is None and names[1:] and names[-1] not in self.inputs:
            self._cache = names[-1]
        self.upstream = [x for x in names if x != self._cache and x not in self.inputs]

    def run_forward(self, arguments: Sequence[Any]) -> Pass:
        result, cache = self.forward(*arguments), None
        if self._cache:
            if not isinstance(result, tuple | list) or len(result) < 2:
                raise TypeError(
                    f"{self.name} takes a cache, so the forward pass must return (out, cache), but "
                    f"it returned {tree.describe(result)}."
                )
            *result, cache = result
            result = tuple(result)
        elif result is None:  # Some courses keep the output in the layer.
            result = getattr(self.owner, "output", getattr(self.owner, "out", None))
        return Pass(
            self._outputs(result if isinstance(result, tuple) else [result]), cache, arguments
        )

    def adopt_settings(self, arguments: Sequence[Any]) -> None:
        """See `Whole`."""

    def settle(self, first: Pass) -> None:
        """Decide what each parameter of `backward` gets, now that the outputs are known."""
        names = [x.name for x in self._slots if x.name != self._cache]
        self.is_loss = is_loss = len(first.outputs) == 1 and np.size(first.outputs[0]) == 1
        # A loss may take no gradient at all. Otherwise `backward(self, x)` means one by x.
        if not (self.upstream or self._optional or is_loss):
            self.upstream = names[:1]
        if len(self.upstream) > len(first.outputs):
            raise TypeError(
                f"{self.name}'s backward pass takes {', '.join(self.upstream)}, but there are only "
                f"{len(first.outputs)} output(s) to give it gradients for. It must only compute "
                "gradients: leave an update of the weights to another method, or bind other "
                "arguments with functools.partial."
            )
        self.needs_upstream = bool(self.upstream)
        missing = len(first.outputs) - len(self.upstream)
        self.upstream += [x.name for x in self._optional if x.name not in self.inputs][:missing]
        if not (self.upstream or is_loss):
            raise TypeError(f"{self.name}'s backward pass must take the gradient of the output.")

    def used_outputs(self, outputs: list[Any]) -> list[Any]:
        """Those that `backward` takes a gradient for."""
        return outputs if self.is_packed else outputs[: max(len(self.upstream), 1)]

    def run_backward(self, done: Pass, gradients: Sequence[Any]) -> object:
        given = dict(zip(self.inputs, done.arguments, strict=False))
        given |= zip(
            self.upstream, [tuple(gradients)] if self.is_packed else gradients, strict=False
        )
        given[self._cache or ""] = done.cache
        optional = {x.name: given[x.name] for x in self._optional if x.name in given}
        return self.backward(*[given[x.name] for x in self._slots], **optional)

    def zero_gradients(self) -> None:
        """A layer that has such a method adds up its gradients on purpose."""
        for name in _ZEROING:
            if not isinstance(self.owner, type) and callable(
                zero := getattr(self.owner, name, None)
            ):
                zero()

    def _outputs(self, results: Sequence[Any]) -> list[Any]:
        outputs = [np.array(value_of(x)) for x in results]  # `backward` may write to the originals.
        if not outputs or outputs[0].dtype.kind not in "biufc":
            raise TypeError(
                f"The forward pass of {self.name} must return numbers, but it returned "
                f"{tree.describe(results[0]) if outputs else results}."
            )
        return outputs


class Whole(Form):
    """Code that computes a loss and all its gradients, and takes no gradient from above.

    `gradient` is None where `loss` returns the gradients too.
    """

    def __init__(
        self, owner: object, loss: Callable[..., Any], gradient: Callable[..., Any] | None
    ) -> None:
        super().__init__(owner, loss, gradient or loss)
        self.upstream, self.is_joint = [], gradient is None
        self._settings: dict[str, object] = {}

    def run_forward(self, arguments: Sequence[Any]) -> Pass:
        result = self.forward(*arguments, **self._settings)
        parts = result if isinstance(result, tuple) else (result,)
        loss, *rest = parts[::-1] if isinstance(parts[0], dict) else parts
        if self.is_joint and not rest:
            raise TypeError(f"{self.name} gives a loss, but no gradients. {EXPECTED}")
        if np.size(loss) != 1:
            raise TypeError(f"The loss must be one number, but has shape {np.shape(loss)}.")
        if np.iscomplexobj(loss):
            raise TypeError("The loss must be real, but is complex. Take its .real or abs().")
        return Pass(self._outputs([loss]), rest, arguments)

    def adopt_settings(self, arguments: Sequence[Any]) -> None:
        """Call `loss` as `gradient` does, which is often with a flag for training."""

        def note(frame: Any) -> None:
            if frame.f_code is code_of(self.forward):
                flags = [*inspect.signature(self.forward).parameters][len(arguments) :]
                self._settings = {
                    x: frame.f_locals[x]
                    for x in flags
                    if isinstance(frame.f_locals.get(x), bool | str)
                }

        if not self.is_joint:
            with lines_run(note):
                self.backward(*arguments)

    def settle(self, first: Pass) -> None:
        pass

    def run_backward(self, done: Pass, gradients: Sequence[Any]) -> object:
        if self.is_joint:
            rest: Any = done.cache
            return rest[0] if len(rest) == 1 else tuple(rest)
        return self.backward(*done.arguments)


class LossOfPredictions(Form):
    """A loss whose `backward(dvalues, y_true)` takes the predictions, and is that of the mean."""

    def run_forward(self, arguments: Sequence[Any]) -> Pass:
        losses, _, _ = super().run_forward(arguments)
        predictions = getattr(self.owner, "output", arguments[0])
        return Pass([np.asarray(np.mean(losses[0]))], predictions, arguments)

    def settle(self, first: Pass) -> None:
        self.upstream = []

    def run_backward(self, done: Pass, gradients: Sequence[Any]) -> object:
        return self.backward(done.cache, *done.arguments[1:])


EXPECTED = (
    "check_layer takes an object with forward and backward, a pair of functions (forward, "
    "backward), or a network with params, loss and gradient."
)


def form_of(layer: Any) -> Form:
    def method(name: str) -> Any:
        return found if callable(found := getattr(layer, name, None)) else None

    if isinstance(layer, tuple | list) and len(layer) == 2 and all(map(callable, layer)):
        return Form(getattr(layer[1], "__self__", None), *layer)
    if isinstance(layer, type) and inspect.isfunction(
        inspect.getattr_static(layer, "forward", None)
    ):
        raise TypeError(
            f"check_layer got the class {layer.__name__}. Give it one: {layer.__name__}(...)."
        )
    if method("loss") and method("gradient") and hasattr(layer, "params"):
        return Whole(layer, layer.loss, layer.gradient)
    if method("forward") and method("backward"):
        takes_predictions = [x.name for x in _positional(layer.backward)] == ["dvalues", "y_true"]
        return (LossOfPredictions if takes_predictions else Form)(
            layer, layer.forward, layer.backward
        )
    if method("loss") and hasattr(layer, "params"):
        return Whole(layer, layer.loss, None)
    if inspect.isfunction(layer):
        return Whole(None, layer, None)
    advice = " The engine derives a Module's gradients, and ag.gradcheck checks those."
    raise TypeError(
        f"{EXPECTED} It got {tree.describe(layer)}.{advice * hasattr(layer, 'named_parameters')}"
    )


def _positional(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [x for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
