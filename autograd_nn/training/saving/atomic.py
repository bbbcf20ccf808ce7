"""Replacing a file so that a crash leaves either the old one or the new one."""

import errno
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Seconds between tries to replace a file, about ten in all.
_PAUSES = tuple(0.01 * 2**doublings for doublings in range(10))


def write_atomically(
    path: Path, content: bytes, last_check: Callable[[], None] = lambda: None
) -> None:
    """Whatever happens, `path` is afterwards its old self or `content`. `last_check` may veto.

    If all of `content` is on disk but cannot take the place of `path`, it is kept beside it.
    """
    path = path.resolve()
    if path.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    draft = _write_draft(path, content)
    try:
        with suppress(OSError):  # Some file systems have no modes, and `path` may be new.
            shutil.copymode(path, draft)
        _replace_patiently(draft, path, last_check)
    except BaseException as error:
        # Under a draft's name the next run would delete it.
        kept = path.with_stem(f"{path.stem}.{os.urandom(4).hex()}")
        with suppress(OSError):
            shutil.move(draft, kept)
        if not (found := next(filter(Path.exists, (kept, draft)), None)):
            raise
        advice = f"The new file is whole, and was kept as {found}. Rename it to use it."
        if isinstance(error, OSError):
            raise type(error)(f"Could not replace {path}: {error}\n{advice}") from error
        error.add_note(advice)
        raise


def require_writable(path: Path) -> None:
    """Try a write beside `path`, as permissions tell nothing of quotas, mounts or long names."""
    try:
        draft = _write_draft(path.resolve(), b"\0")
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {path} ({error.strerror}). Give a path in a writable folder.",
        ) from error
    with suppress(OSError):
        draft.unlink()


def remove_drafts(path: Path) -> None:
    """Delete what killed processes left of their writes to `path`."""
    path = path.resolve()
    for draft in path.parent.glob(".*.partial"):
        if draft.name.rsplit(".", 2)[0] == f".{path.name}":
            with suppress(OSError):  # Another program may have it open.
                draft.unlink()


def _write_draft(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with open(draft, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    return draft


def _replace_patiently(draft: Path, path: Path, last_check: Callable[[], None]) -> None:
    """Windows refuses while a virus scanner, a backup or a reader has either file open."""
    for pause in _PAUSES:
        last_check()
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(pause)
    last_check()
    os.replace(draft, path)
