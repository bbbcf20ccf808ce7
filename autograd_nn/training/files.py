"""`save` and `load`: state dicts as safetensors files."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from autograd_nn.core import value_of
from autograd_nn.core.arrays import as_real

FORMAT_VERSION = 1
_VERSION_KEY = "autograd_nn.format_version"
_STRUCTURE_KEY = "autograd_nn.structure"

FilePath = str | os.PathLike[str]


def save(state: Mapping[Any, Any], path: FilePath) -> None:
    """Write a state dict as a safetensors file, which PyTorch can read too.

    Besides Tensors and arrays it may hold numbers, strings, None, lists, tuples and more dicts, as
    an optimizer's does. A file at `path` is replaced only once the new one is whole and on disk.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save({"weight": np.ones(2), "epoch": 3}, f"{folder}/state.safetensors")
    ...     load(f"{folder}/state.safetensors")
    {'weight': array([1., 1.]), 'epoch': 3}
    """
    write_atomically(Path(path), encode(state))


def load(path: FilePath) -> dict[Any, Any]:
    """Read a safetensors file, ours or PyTorch's, as a dict of arrays. No code in it is run.

    bfloat16 widens to float32, which holds it exactly. Other dtypes stay as they are.
    """
    import ml_dtypes  # Importing it teaches NumPy the name "bfloat16".

    if not Path(path).is_file():
        code = errno.EISDIR if Path(path).is_dir() else errno.ENOENT
        raise OSError(code, os.strerror(code), os.fspath(path))
    arrays = {}
    try:
        with safetensors.safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            _check_version(metadata.get(_VERSION_KEY, "1"), path)
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                if (stored := file.get_slice(key).get_dtype()).startswith(("F8_", "F6_", "F4")):
                    raise ValueError(
                        f"{key} in {path} is {stored}, but floats must have at least 16 bits. "
                        "Convert it before saving."
                    )
                array = file.get_tensor(key)
                widen = array.dtype == ml_dtypes.bfloat16
                arrays[key] = array.astype(np.float32) if widen else array
        if _STRUCTURE_KEY not in metadata:
            return arrays
        return _join(json.loads(metadata[_STRUCTURE_KEY]), arrays)
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise ValueError(
            f"{path} is damaged, or is no safetensors file ({error}). Pickles such as torch.save's "
            "are never read; write those weights with safetensors.torch.save_file."
        ) from None


def encode(state: Mapping[Any, Any]) -> bytes:
    """The bytes of the file for `state`."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"save(state, path) takes a dict such as model.state_dict(), but got a "
            f"{type(state).__name__}."
        )
    arrays: dict[str, np.ndarray] = {}
    structure = _split(state, "", arrays)
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _STRUCTURE_KEY: json.dumps(structure)}
    return safetensors.numpy.save(arrays, metadata)


def write_atomically(
    path: Path, content: bytes, last_check: Callable[[], None] = lambda: None
) -> None:
    """Whatever happens, `path` is afterwards its old self or `content`. `last_check` may veto."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with open(draft, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, draft)
        last_check()
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Delete what killed processes left of their writes to `path`."""
    path = path.resolve()
    for draft in path.parent.glob(".*.partial"):
        if draft.name.rsplit(".", 2)[0] == f".{path.name}":
            draft.unlink(missing_ok=True)


def _check_version(version: str, path: FilePath) -> None:
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this autograd_nn reads only up to version "
            f"{FORMAT_VERSION}. Upgrade autograd_nn."
        )


def _split(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with its arrays moved to `arrays` under their paths."""
    prefix = f"{name}/" if name else ""
    if isinstance(value, Mapping):
        pairs = [
            [_split(key, name, arrays), _split(item, f"{prefix}{key}", arrays)]
            for key, item in value.items()
        ]
        return {"dict": pairs}
    if isinstance(value, list | tuple):
        items = [_split(item, f"{prefix}{i}", arrays) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, int | float | str):
        return value
    if not hasattr(value, "__array__"):
        raise TypeError(
            f"{name} is a {type(value).__name__}, but only arrays, numbers, strings, None, lists, "
            "tuples and dicts can be saved. If it has a state_dict(), save that."
        )
    if name in arrays or name == "__metadata__":
        raise ValueError(f"The name {name!r} is already taken in the file. Rename that key.")
    # safetensors copies the memory as it lies, and our weights lie as the kernels like them.
    arrays[name] = np.asarray(as_real(value_of(value)), order="C")
    return {"scalar" if isinstance(value, np.generic) else "array": name}


def _join(structure: Any, arrays: dict[str, np.ndarray]) -> Any:
    match structure:
        case {"array": name}:
            return arrays[name]
        case {"scalar": name}:
            return arrays[name][()]
        case {"dict": pairs}:
            return {_join(key, arrays): _join(item, arrays) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_join(items, arrays))
        case list():
            return [_join(item, arrays) for item in structure]
    return structure
