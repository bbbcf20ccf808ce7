"""The error for a model that no ONNX file would compute faithfully."""

from __future__ import annotations

import traceback

from autograd_nn.core.node import Scope
from autograd_nn.tracing.source import Source, calling_line, is_library


class ExportError(ValueError):
    """The model does something that an ONNX file cannot. The message names the line."""


def refusal(fault: str, advice: str, source: Source | None, scope: Scope | None) -> ExportError:
    source = source or calling_line()
    inside = f", in {type(scope[1]).__name__}" if scope else ""
    return ExportError(f"{fault}:\n    at {source}{inside}\n        {source.code}\n{advice}")


def failing_line(error: Exception) -> Source | None:
    """The innermost line of the user's that an error passed through."""
    frames = [x for x in traceback.extract_tb(error.__traceback__) if not is_library(x.filename)]
    return Source(frames[-1].filename, frames[-1].lineno or 0) if frames else None
