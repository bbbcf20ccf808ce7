"""A run's whole state, and the file that keeps it."""

from __future__ import annotations

import random
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autograd_nn.core import StateError
from autograd_nn.random import generator
from autograd_nn.training.callbacks import Run
from autograd_nn.training.history import History
from autograd_nn.training.saving.atomic import remove_drafts, require_writable, write_atomically
from autograd_nn.training.saving.files import FilePath, encode, load

# What a state with a missing or mistyped entry raises. Only a file without a checksum can have one.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class CheckpointFile:
    """Reads the checkpoint that a run may resume, and replaces only that one or its own."""

    def __init__(self, path: FilePath, resume: bool, overwrite: bool) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            raise IsADirectoryError(
                f"{path} is a folder. Name a file, such as {self.path / 'run.safetensors'}."
            )
        self._known = self._identity()
        if self._known and not (resume or overwrite):
            raise FileExistsError(
                f"The checkpoint {path} already exists. Pass resume=True to continue from it, "
                "overwrite=True to replace it, or another path."
            )
        self._saved = load(self.path) if self._known and resume else None
        if self._saved is not None and not {"model", "history", "random"} <= self._saved.keys():
            raise StateError(
                f"{path} is not a checkpoint of fit. To start from its weights, call "
                "model.load_state_dict(ag.load(path)) and give fit another path."
            )
        remove_drafts(self.path)
        require_writable(self.path)

    def take_saved(self) -> dict[str, Any] | None:
        """The state to resume from, if there is one."""
        saved, self._saved = self._saved, None
        return saved

    def write(self, run: Run) -> None:
        write_atomically(self.path, encode(state_of(run)), self._refuse_second_writer)
        self._known = self._identity()

    def _identity(self) -> tuple[int, int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _refuse_second_writer(self) -> None:
        if self._identity() not in (None, self._known):
            raise FileExistsError(
                f"Something else wrote {self.path} during this run, so it was left alone. "
                "Give each run its own checkpoint."
            )


def state_of(run: Run) -> dict[str, Any]:
    """All that decides how a run goes on. The data's order follows from the random state."""
    torch = sys.modules.get("torch")
    return {
        "parts": [type(part).__name__ for part in _parts(run)],
        "model": run.model.state_dict(),
        "other_parameters": [p.detach() for p in run.other_parameters],
        "states": [part.state_dict() for part in _parts(run)],
        "history": dict(run.history),
        # Users' own transforms and layers often draw from the global generators.
        "random": {
            "autograd_nn": generator().bit_generator.state,
            "numpy": np.random.get_state(legacy=False),
            "python": random.getstate(),
            "torch": torch and torch.get_rng_state().numpy(),
        },
    }


def restore(run: Run, state: Mapping[str, Any]) -> None:
    """Put a run in a state from `state_of`. If that does not fit, nothing changes."""
    before = state_of(run)
    try:
        _require_same_parts(state, before)
        _load(run, state)
    except BaseException as error:
        _load(run, before)
        if isinstance(error, _MALFORMED) and not isinstance(error, StateError):
            raise StateError(
                f"The checkpoint is damaged, or is of another kind of run ({error!r}), so nothing "
                "was loaded. Resume from another copy, or start afresh with overwrite=True."
            ) from error
        raise


def _require_same_parts(saved: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    if saved["parts"] != own["parts"]:
        raise StateError(
            f"The checkpoint is of a run with {', '.join(saved['parts'])}, but this run has "
            f"{', '.join(own['parts'])}. Resume with the same optimizer, scheduler, average and "
            "callbacks."
        )
    theirs, ours = ([p.shape for p in state["other_parameters"]] for state in (saved, own))
    if theirs != ours:
        raise StateError(
            f"Outside the model, the checkpoint's optimizer has parameters of shapes {theirs}, "
            f"but this one has {ours}."
        )
    if "loss" not in saved["history"]:
        raise ValueError("its history has no losses to count the epochs by")


def _load(run: Run, state: Mapping[str, Any]) -> None:
    run.model.load_state_dict(state["model"])
    for parameter, value in zip(run.other_parameters, state["other_parameters"], strict=True):
        parameter.data = value
    for part, saved in zip(_parts(run), state["states"], strict=True):
        part.load_state_dict(saved)
    run.history = History(state["history"])
    generator().bit_generator.state = state["random"]["autograd_nn"]
    np.random.set_state(state["random"]["numpy"])
    random.setstate(state["random"]["python"])
    if (torch := sys.modules.get("torch")) and state["random"].get("torch") is not None:
        torch.set_rng_state(torch.tensor(state["random"]["torch"]))


def _parts(run: Run) -> list[Any]:
    parts = (run.optimizer, run.scheduler, run.average, *run.callbacks)
    return [part for part in parts if hasattr(part, "state_dict")]
