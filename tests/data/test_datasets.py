import gzip
import hashlib
import re
import struct
import threading
import tracemalloc
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest

from autograd_nn import data
from autograd_nn.data import datasets

NAMES = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
]
IMAGES = np.random.default_rng(0).integers(256, size=(2, 10, 28, 28), dtype=np.uint8)
# The first ten labels of each published part.
DIGITS = [[5, 0, 4, 1, 9, 2, 1, 3, 1, 4], [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]]
CLOTHES = [[9, 0, 0, 3, 0, 2, 7, 2, 5, 5], [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]]
OTHERS = [list(range(10))] * 2


def idx(array, shape=None):
    array = np.asarray(array, np.uint8)
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *(shape or array.shape)) + bytes(
        array
    )


def write(folder, labels=DIGITS, path="{name}", zipped=False):
    paths = []
    for name, array in zip(NAMES, (IMAGES[0], labels[0], IMAGES[1], labels[1]), strict=True):
        paths.append(folder / path.format(name=name, dotted=name.replace("-idx", ".idx")))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_bytes(gzip.compress(idx(array)) if zipped else idx(array))
    return paths


def assert_holds(loaded, labels):
    for (x, y), images, expected in zip(loaded, IMAGES, labels, strict=True):
        assert (x.dtype, y.dtype) == (np.float32, np.int64)
        np.testing.assert_array_equal(x, (images[:, None] / 255).astype(np.float32))
        assert y.tolist() == expected


class Recorder(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)


@pytest.fixture(autouse=True)
def server(tmp_path_factory, monkeypatch):
    """Serves small stand-ins for both data sets, so that no test can reach the real hosts."""
    folder = tmp_path_factory.mktemp("served")
    with HTTPServer(("127.0.0.1", 0), partial(Recorder, directory=folder)) as server:
        server.folder, server.asked = folder, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        for name, labels in (("_MNIST", DIGITS), ("_FASHION_MNIST", CLOTHES)):
            paths = write(folder / name, labels, "{name}.gz", zipped=True)
            sums = tuple(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
            source = getattr(datasets, name)._replace(url=f"{server.url}/{name}/", sha256=sums)
            monkeypatch.setattr(datasets, name, source)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "path",
    [
        "{name}",
        "{name}.gz",
        "{dotted}",
        "raw/{name}",
        "MNIST/raw/{name}.gz",
        "mnist/{name}",
        "{name}/{name}",
        "{name}/{dotted}",
        "archive/{name}",
        "archive (1)/{name}/{dotted}",
        "mnist/mnist/{name}",
        "data/MNIST/raw/{name}",
        "my digits/{name}",
    ],
)
def test_a_folder_is_read_as_people_have_it(tmp_path, server, path, zipped):
    write(tmp_path, DIGITS, path, zipped)
    before = sorted(tmp_path.rglob("*"))
    assert_holds(data.mnist(str(tmp_path)), DIGITS)
    assert sorted(tmp_path.rglob("*")) == before
    assert not server.asked


def test_macos_companion_files_are_ignored(tmp_path):
    for path in write(tmp_path, DIGITS, "{name}.gz", zipped=True):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7")
    assert_holds(data.mnist(tmp_path, download=False), DIGITS)


@pytest.mark.parametrize("folder", ["KMNIST/raw", "kuzushiji", "data/notMNIST"])
def test_a_relative_is_read_only_from_its_own_folder_and_never_replaced(tmp_path, server, folder):
    write(tmp_path / folder, OTHERS)
    with pytest.raises(FileNotFoundError, match=f"holds {folder}/t10k-images"):
        data.mnist(tmp_path)
    assert_holds(data.mnist(tmp_path / folder), OTHERS)
    assert not server.asked
    # The message's advice gives a root that holds both.
    assert_holds(data.mnist(tmp_path / "MNIST"), DIGITS)
    assert_holds(data.mnist(tmp_path, download=False), DIGITS)


@pytest.mark.parametrize("load", [data.mnist, data.fashion_mnist])
@pytest.mark.parametrize(
    "name",
    [
        "mnist.npz",
        "mnist.pkl.gz",
        "MNIST.zip",
        "digit-recognizer.zip",
        "train.csv",
        "archive/mnist_train.csv",
        "fashion-mnist_test.csv",
        "kmnist-train-imgs.npz",
        "emnist-digits-train-images-idx3-ubyte.gz",
        "EMNIST/raw/emnist-digits-test-labels-idx1-ubyte",
        "train-images-idx3-ubyte (1).gz",
    ],
)
def test_similar_data_is_named_and_nothing_is_downloaded(tmp_path, server, load, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("label,pixel0,pixel1\n")
    with pytest.raises(FileNotFoundError, match=f"holds {re.escape(name)}, but not"):
        load(tmp_path)
    assert not server.asked


def test_a_zip_is_known_by_what_it_holds(tmp_path):
    with zipfile.ZipFile(tmp_path / "1234.zip", "w") as archive:
        archive.writestr(f"files/{NAMES[0]}", idx(IMAGES[0]))
    with pytest.raises(FileNotFoundError, match=r"holds 1234.zip.*Unpack"):
        data.mnist(tmp_path)


def test_unrelated_files_and_the_other_data_set_stop_no_download(tmp_path):
    write(tmp_path / "FashionMNIST/raw", CLOTHES)
    for name in ("train.csv", "mnist.py", "mnist.safetensors", "broken.zip"):
        (tmp_path / name).write_text("name,age\n")
    with zipfile.ZipFile(tmp_path / "cats.zip", "w") as archive:
        archive.writestr("cat.png", "")
    assert_holds(data.mnist(tmp_path), DIGITS)


@pytest.mark.parametrize("folder", ["MNIST/raw", "archive"])
def test_half_of_other_data_is_not_completed_or_replaced(tmp_path, server, folder):
    for path in write(tmp_path / folder, OTHERS)[2:]:
        path.unlink()
    with pytest.raises(FileNotFoundError, match=f"holds {folder}/train-images"):
        data.mnist(tmp_path)
    assert not server.asked


@pytest.mark.parametrize("folder", ["FashionMNIST/raw", "fashion-mnist", "fashion_mnist"])
@pytest.mark.parametrize("digits_in", [".", "MNIST/raw"])
def test_a_shared_root_gives_each_data_set_its_own_files(tmp_path, folder, digits_in):
    write(tmp_path / digits_in, DIGITS)
    write(tmp_path / folder, CLOTHES)
    assert_holds(data.mnist(tmp_path, download=False), DIGITS)
    assert_holds(data.fashion_mnist(tmp_path, download=False), CLOTHES)


@pytest.mark.parametrize(
    ("load", "labels", "folder", "message"),
    [
        (data.fashion_mnist, DIGITS, ".", "holds MNIST, not Fashion-MNIST"),
        (data.fashion_mnist, DIGITS, "FashionMNIST/raw", "holds MNIST, not Fashion-MNIST"),
        (data.mnist, CLOTHES, ".", "holds Fashion-MNIST, not MNIST"),
        (data.mnist, [DIGITS[0], CLOTHES[1]], ".", "holds Fashion-MNIST, not MNIST"),
    ],
)
def test_one_data_set_is_never_returned_for_the_other(tmp_path, load, labels, folder, message):
    write(tmp_path / folder, labels)
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


@pytest.mark.parametrize("removed", [(1, 3), (1,), (2, 3)])
def test_stray_files_are_not_joined_to_downloaded_ones(tmp_path, removed):
    paths = write(tmp_path, [[0] * 10] * 2)
    paths[0].write_bytes(idx(IMAGES[1]))
    for index in removed:
        paths[index].unlink()
    assert_holds(data.fashion_mnist(tmp_path), CLOTHES)


def test_both_data_sets_download_once_into_one_cache(tmp_path, server, monkeypatch):
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
    for _ in range(2):
        assert_holds(data.mnist(), DIGITS)
        assert_holds(data.fashion_mnist(), CLOTHES)
        assert len(server.asked) == 8


def test_an_interrupted_download_fetches_only_what_is_missing(tmp_path, server):
    served = server.folder / "_MNIST" / f"{NAMES[1]}.gz"
    hidden = served.rename(server.folder / "hidden")
    with pytest.raises(OSError, match=f"Could not download .*{NAMES[1]}.*404"):
        data.mnist(tmp_path)
    hidden.rename(served)
    server.asked.clear()
    assert_holds(data.mnist(tmp_path), DIGITS)
    assert server.asked == [f"/_MNIST/{name}.gz" for name in NAMES[1:]]


@pytest.mark.parametrize("kept", [(0,), (0, 1)])
def test_other_images_in_the_data_sets_own_folder_get_no_downloaded_labels(tmp_path, kept):
    paths = write(tmp_path / "MNIST/raw")
    paths[0].write_bytes(idx(IMAGES[1]))
    for index in {0, 1, 2, 3} - set(kept):
        paths[index].unlink()
    with pytest.raises(FileNotFoundError, match=f"{NAMES[0]} differs from MNIST's"):
        data.mnist(tmp_path)
    assert sorted(paths[0].parent.iterdir()) == [paths[index] for index in kept]


def test_unpacked_files_of_the_data_set_are_completed(tmp_path):
    write(tmp_path / "MNIST/raw")[3].unlink()
    assert_holds(data.mnist(tmp_path), DIGITS)


def test_a_download_with_a_wrong_checksum_is_not_kept(tmp_path, server):
    with pytest.raises(OSError, match=f"{NAMES[1]}.*does not match"):
        data.mnist(tmp_path, url=f"{server.url}/_FASHION_MNIST")
    assert not list(tmp_path.rglob("*labels*"))


def test_missing_files_are_named_when_downloading_is_off(tmp_path, server):
    write(tmp_path)[2].unlink()
    with pytest.raises(FileNotFoundError, match=f"found no {NAMES[2]}\\."):
        data.mnist(tmp_path, download=False)
    assert not server.asked


def test_a_file_is_not_a_root(tmp_path):
    with pytest.raises(NotADirectoryError, match="Give the folder"):
        data.mnist(write(tmp_path)[0])


WHOLE = idx(IMAGES[0])
FAULTS = {
    "empty": (b"", "truncated"),
    "half a header": (WHOLE[:9], "truncated"),
    "a byte short": (WHOLE[:-1], "truncated"),
    "a byte more": (WHOLE + b"\0", "more follow"),
    "cut gzip": (gzip.compress(WHOLE)[:-100], "truncated"),
    "damaged gzip": (gzip.compress(WHOLE)[:-8] + bytes(8), "CRC"),
    "huge claim": (idx(IMAGES[0], (2**32 - 1, 28, 28)), "claims 4,294,967,295 rows"),
    "huge zipped claim": (gzip.compress(idx(IMAGES[0], (2**32 - 1, 28, 28))), "claims"),
    "plausible zipped claim": (gzip.compress(idx(IMAGES[0], (10_000, 28, 28))), "truncated"),
    "endless zeros": (gzip.compress(WHOLE + bytes(20_000_000)), "more follow"),
    "web page": (b"<html>Forbidden</html>", "starts with b'<htm'"),
    "labels": (idx(DIGITS[0]), "starts with"),
    "other size": (idx(IMAGES[0, :, :20]), r"shape \(20, 28\)"),
    "fewer images": (idx(IMAGES[0, :9]), "9 images, but .* 10 labels"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_is_named_and_kept_and_takes_little_memory(tmp_path, fault):
    content, message = FAULTS[fault]
    path = write(tmp_path)[0]
    path.write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{message}"):
            data.mnist(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert path.read_bytes() == content


def test_a_label_above_nine_is_named_with_its_row(tmp_path):
    write(tmp_path, [DIGITS[0], [0, 1, 2, 26, 4, 5, 6, 7, 8, 9]])
    with pytest.raises(ValueError, match=f"{NAMES[3]} has label 26 in row 3"):
        data.mnist(tmp_path)
