"""The IDX file format, in which MNIST was published: a header of sizes, then the bytes."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

_GZIP = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"
_MOST_INFLATION = 1032  # No gzip file holds more than this many times its own size.
_CHUNK = 1 << 20


def read_idx(path: Path, row_shape: tuple[int, ...]) -> np.ndarray:
    """The uint8 array of shape (N, *row_shape) in a file, gzipped or not, whatever its name."""
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            if file.peek(2).startswith(_GZIP):
                return _read(gzip.GzipFile(fileobj=file), row_shape, size * _MOST_INFLATION)
            return _read(file, row_shape, size)
        except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            fault = "it is truncated" if isinstance(error, EOFError) else error
            raise ValueError(
                f"Cannot read {path}: {fault}. Replace the file, or remove it to download it again."
            ) from error


def _read(stream: BufferedIOBase, row_shape: tuple[int, ...], most_bytes: int) -> np.ndarray:
    axes = 1 + len(row_shape)
    magic = _UNSIGNED_BYTES + bytes([axes])
    header = stream.read(4 + 4 * axes)
    if not magic.startswith(header[:4]):
        raise ValueError(f"it starts with {header[:4]!r}, where this IDX file must have {magic!r}")
    if len(header) < 4 + 4 * axes:
        raise EOFError
    shape = struct.unpack(f">{axes}I", header[4:])
    if shape[1:] != row_shape:
        raise ValueError(f"its rows have shape {shape[1:]}, where {row_shape} was expected")

    claimed = math.prod(shape)
    claim = f"its header claims {shape[0]:,} rows in {claimed:,} bytes"
    if claimed > most_bytes:
        raise ValueError(f"{claim}, more than the file holds, so it is truncated or damaged")
    # Memory is taken as the bytes arrive, never on the header's word.
    content = bytearray()
    while len(content) <= claimed and (chunk := stream.read(_CHUNK)):
        content += chunk
    if len(content) < claimed:
        raise ValueError(f"{claim}, but it is truncated after {len(content):,}")
    if len(content) > claimed:
        raise ValueError(f"{claim}, but more follow")
    return np.frombuffer(content, np.uint8).reshape(shape)
