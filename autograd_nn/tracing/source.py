"""The line of the user's code that called an op."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
from types import CodeType, FrameType
from typing import NamedTuple

import numpy as np

_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
)
INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


class Source(NamedTuple):
    file: str
    line: int

    @property
    def code(self) -> str:
        """The text of the line, or "" if its file cannot be read."""
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        # A notebook runs each cell as a file with a made-up name.
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        cell = shell and shell.compile.format_code_name(self.file)
        return f"{' '.join(cell)}, line {self.line}" if cell else f"{self.file}:{self.line}"


def is_library(file: str) -> bool:
    """Whether a file belongs to this library or to NumPy."""
    return file.startswith(_LIBRARIES)


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    return file.startswith(INSTALLED)


def calling_line() -> Source:
    """The innermost line being run that belongs neither to this library nor to NumPy."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)


def reading_line(frame: FrameType) -> Source | None:
    """The user's line that asked a Tensor for its values, given the frame that asks its array.

    None if the library asked, for a purpose of its own.
    """
    while frame.f_back and _passes_on(frame.f_code):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return None if is_library(file) else Source(file, frame.f_lineno)


def _passes_on(code: CodeType) -> bool:
    is_method = code.co_qualname.startswith(("Tensor.", "Habits.", "ArrayMethods.", "StandIn."))
    return code.co_filename.startswith(_LIBRARIES if is_method else _LIBRARIES[1])
