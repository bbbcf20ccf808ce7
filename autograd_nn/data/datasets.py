"""MNIST and Fashion-MNIST: finding their files in a folder, or downloading them."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograd_nn.data.idx import read_idx

Part = tuple[np.ndarray, np.ndarray]
Folder = str | os.PathLike[str]

# Both data sets use these names, so a name never tells which of them a file belongs to.
_PARTS = (
    ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
)
_FILES = (*_PARTS[0], *_PARTS[1])


class _Source(NamedTuple):
    title: str
    folder: str  # torchvision's name for it
    url: str
    sha256: tuple[str, ...]  # of the published .gz files, in the order of _FILES
    first_labels: tuple[bytes, bytes]  # of the training and the test part


_MNIST = _Source(
    "MNIST",
    "MNIST",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    (bytes([5, 0, 4, 1, 9, 2, 1, 3, 1, 4]), bytes([7, 2, 1, 0, 4, 1, 4, 9, 5, 9])),
)
_FASHION_MNIST = _Source(
    "Fashion-MNIST",
    "FashionMNIST",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
    (bytes([9, 0, 0, 3, 0, 2, 7, 2, 5, 5]), bytes([9, 2, 1, 1, 6, 1, 4, 6, 5, 7])),
)


def mnist(
    root: Folder | None = None, *, download: bool = True, url: str | None = None
) -> tuple[Part, Part]:
    """The handwritten digits of LeCun, Cortes and Burges, as `(x, y), (x_test, y_test)`.

    Images are float32 of shape (N, 1, 28, 28) in [0, 1], and labels are int64.

    Args:
        root: A folder with the four IDX files, gzipped or not, in it or in `MNIST/raw` below it.
            By default, the user's cache folder.
        download: Fetch missing files and verify their checksums. With False they are an error.
        url: A mirror of the folder of published `.gz` files.
    """
    return _load(_MNIST, _FASHION_MNIST, root, download, url)


def fashion_mnist(
    root: Folder | None = None, *, download: bool = True, url: str | None = None
) -> tuple[Part, Part]:
    """Zalando's pictures of clothes (Xiao, Rasul and Vollgraf). Arguments and shapes as `mnist`."""
    return _load(_FASHION_MNIST, _MNIST, root, download, url)


def _load(
    source: _Source, other: _Source, root: Folder | None, download: bool, url: str | None
) -> tuple[Part, Part]:
    root = _cache_folder() if root is None else Path(root).expanduser()
    if root.exists() and not root.is_dir():
        raise NotADirectoryError(f"{root} is a file. Give the folder that holds {source.title}.")
    folder, found = _best_folder(root, source, other)
    missing = [name for name in _FILES if name not in found]
    if missing and not download:
        raise FileNotFoundError(
            f"{source.title} is not complete in {root}: found no {', '.join(missing)}. "
            "Put the files there, gzipped or not, or pass download=True."
        )
    if missing and folder in (root, root / "raw"):
        # Stray files here could belong to any data set, so downloads never join them.
        folder, found, missing = root / source.folder / "raw", {}, list(_FILES)
    for name in missing:
        found[name] = _download(source, name, folder, url or source.url)
    train, test = (_read_part(found[images], found[labels]) for images, labels in _PARTS)
    return train, test


def _cache_folder() -> Path:
    import pooch

    return pooch.os_cache("autograd_nn")


def _best_folder(root: Path, source: _Source, other: _Source) -> tuple[Path, dict[str, Path]]:
    """The folder with most of the files, and those files. Two folders' files are never mixed."""
    named = [path for path in _entries(root) if _plain(path.name) == _plain(source.folder)]
    candidates = [place for base in (*named, root) for place in (base / "raw", base)]
    best: tuple[Path, dict[str, Path]] = root, {}
    for folder in candidates:
        found = _files_in(folder)
        if len(found) <= len(best[1]):
            continue
        if _holds(other, found):
            raise ValueError(
                f"{folder} holds {other.title}, not {source.title}; their files have the same "
                f"names. Give {source.title} a folder of its own, such as {root / source.folder}."
            )
        best = folder, found
    return best


def _files_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name in _FILES:
        matches = [path for path in _entries(folder) if _plain(path.name) == _plain(name)]
        # Kaggle's archive has each file inside a folder of the same name.
        nested = [path for match in matches for path in _entries(match)]
        for path in (*matches, *nested):
            if path.is_file() and _plain(path.name) == _plain(name):
                found.setdefault(name, path)
    return found


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _plain(name: str) -> str:
    """A name without what varies between copies: case, punctuation and the .gz."""
    return re.sub(r"\.gz$|[-_. ]", "", name.lower())


def _holds(source: _Source, found: dict[str, Path]) -> bool:
    return any(
        read_idx(found[labels], ()).tobytes().startswith(first)
        for (_, labels), first in zip(_PARTS, source.first_labels, strict=True)
        if labels in found
    )


def _download(source: _Source, name: str, folder: Path, url: str) -> Path:
    import pooch

    address = f"{url.rstrip('/')}/{name}.gz"
    checksum = source.sha256[_FILES.index(name)]
    try:
        return Path(pooch.retrieve(address, f"sha256:{checksum}", f"{name}.gz", folder))
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {address} into {folder}. Put the file there yourself, pass a "
            f"folder that holds {source.title}, or pass a mirror as url=. The cause: {error}"
        ) from error


def _read_part(images_path: Path, labels_path: Path) -> Part:
    images, labels = read_idx(images_path, (28, 28)), read_idx(labels_path, ())
    if len(images) != len(labels):
        raise ValueError(
            f"{images_path} has {len(images):,} images, but {labels_path} has {len(labels):,} "
            "labels. They must come from the same data set."
        )
    if (labels > 9).any():
        row = np.argmax(labels > 9)
        raise ValueError(f"{labels_path} has label {labels[row]} in row {row}; expected 0 to 9.")
    return np.divide(images[:, None], 255, dtype=np.float32), labels.astype(np.int64)
