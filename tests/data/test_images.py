import numpy as np
import pytest
from PIL import Image

from autograd_nn import ShapeError, data
from tests.training.problems import Items

RAMP = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)


def save(root, name, image=None, **options):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(RAMP)).save(root / name, **options)


def test_classes_are_the_sorted_folders_and_stray_files_are_left_out(tmp_path):
    for name in ("dog/b.PNG", "dog/old/a.JPeG", "cat/z.bmp", "loose.png", ".cache/c.png"):
        save(tmp_path, name)
    for name in ("cat/.DS_Store", "cat/._z.bmp", "cat/Thumbs.db", "dog/notes.txt"):
        (tmp_path / name).write_text("no image")
    (tmp_path / "__MACOSX").mkdir()
    folder = data.ImageFolder(tmp_path)
    assert (folder.classes, folder.targets) == (["cat", "dog"], [0, 1, 1])
    x, y = next(iter(data.DataLoader(folder)))
    assert (x.shape, x.dtype, y.tolist()) == ((3, 3, 4, 6), np.float32, [0, 1, 1])
    assert data.ImageFolder(tmp_path, classes=["ant", "dog", "cat"]).targets == [2, 1, 1]


def deep():
    return RAMP.astype(np.uint16) * 257


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("transform", [None, lambda image: image])
def test_every_way_of_saving_a_picture_gives_its_pixels(tmp_path, mode, transform):
    grey = Image.fromarray(RAMP)
    for kind in ("L", "LA", "RGB", "RGBA"):
        save(tmp_path, f"a/{kind}.png", grey.convert(kind))
    indexed = Image.fromarray(RAMP // 10)
    indexed.putpalette(RAMP.repeat(3).tobytes())
    save(tmp_path, "a/palette.gif", indexed)
    save(tmp_path, "a/print.tiff", grey.convert("CMYK"))
    for name in ("16.png", "16.tif", "16.pgm"):
        save(tmp_path, f"a/{name}", Image.fromarray(deep()))
    save(tmp_path, "a/float.tif", Image.fromarray(RAMP / np.float32(255)))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    save(tmp_path, "a/turned.png", Image.fromarray(np.rot90(RAMP)), exif=exif)
    folder = data.ImageFolder(tmp_path, transform, mode=mode)
    assert len(folder) == 11
    for (path, _), (x, _) in zip(folder.samples, folder, strict=True):
        np.testing.assert_allclose(x, [RAMP / 255] * len(mode), atol=1e-6, err_msg=path)


def test_16_bits_keep_their_precision(tmp_path):
    save(tmp_path, "a/x.png", Image.fromarray(np.full((4, 4), 100, np.uint16)))
    np.testing.assert_allclose(data.ImageFolder(tmp_path, size=2)[0][0], 100 / 65535, rtol=1e-6)


def test_the_background_shows_through(tmp_path):
    save(tmp_path, "a/alpha.png", Image.new("RGBA", (1, 1), (255, 0, 0, 0)))
    save(tmp_path, "a/palette.png", Image.new("P", (1, 1), (255, 0, 0)), transparency=0)
    assert [x.ravel().tolist() for x, _ in data.ImageFolder(tmp_path)] == [[1, 1, 1]] * 2
    assert data.ImageFolder(tmp_path, background="blue")[0][0].ravel().tolist() == [0, 0, 1]


def test_size_keeps_the_centre_undistorted_and_without_it_the_files_are_named(tmp_path):
    save(tmp_path, "a/small.png")
    save(tmp_path, "a/large.jpg", Image.new("RGB", (90, 120)))
    folder = data.ImageFolder(tmp_path, size=(4, 2), mode="L")
    assert folder[0][0].shape == (1, 4, 2)
    np.testing.assert_allclose(folder[1][0][0], RAMP[:, 2:4] / 255, atol=1e-6)
    with pytest.raises(ShapeError, match=r"large\.jpg.*small\.png.*size="):
        list(data.DataLoader(data.ImageFolder(tmp_path)))


@pytest.mark.parametrize("kept", [0, 20, -30])
def test_an_unreadable_image_is_named(tmp_path, kept):
    save(tmp_path, "a/cut.png")
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/cut.png").read_bytes()[:kept])
    with pytest.raises(OSError, match=r"Cannot read the image .*cut\.png"):
        list(data.DataLoader(data.ImageFolder(tmp_path)))


def test_a_mistake_is_explained(tmp_path):
    save(tmp_path, "a/x.png")
    with pytest.raises(FileNotFoundError, match="a folder for each class"):
        data.ImageFolder(tmp_path / "a")
    with pytest.raises(ValueError, match=r"\['a'\], which are not in classes"):
        data.ImageFolder(tmp_path, classes=["b"])
    with pytest.raises(TypeError, match="Give it to the DataLoader"):
        data.ImageFolder(tmp_path, data.RandomHorizontalFlip())[0]
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match=r"no image in \S*empty"):
        data.ImageFolder(tmp_path)


def test_an_items_image_is_scaled_and_its_palette_mask_keeps_its_labels():
    mask = Image.fromarray(RAMP // 100)
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image = Image.fromarray(RAMP).convert("RGB")
    for item in ((image, mask), {"mask": mask, "image": image}):
        loader = data.DataLoader(Items(lambda _, x=item: x), transform=data.RandomVerticalFlip(1))
        batch = loader.gather([0])
        x, y = (batch["image"], batch["mask"]) if isinstance(item, dict) else batch
        np.testing.assert_allclose(x.numpy(), [[RAMP[::-1] / 255] * 3], atol=1e-6)
        assert y.tolist() == [(RAMP[::-1] // 100).tolist()]


def test_floats_beyond_1_are_refused_by_name(tmp_path):
    (tmp_path / "scans").mkdir()
    Image.new("F", (2, 2), 128).save(tmp_path / "scans" / "bright.tif")
    with pytest.raises(OSError, match=r"bright\.tif: Its floats, 128"):
        data.ImageFolder(tmp_path)[0]
