from itertools import islice

import numpy as np
import pytest
from PIL import Image

from datamodules.io import decoding, image_cache
from datamodules.io.decoding import DecodeOptions, read_metadata
from datamodules.io.image_cache import skip_progress
from datamodules.io.listing import FileList, list_files_recursively
from datamodules.io.readers import list_pages, read_page
from tests.helpers import decode_file, get_pool_pixels, load_splits, save_image

GREY = np.random.default_rng(0).integers(0, 256, (32, 32), dtype=np.uint8)
OPTIONS = DecodeOptions(32, "pad")


def test_padding_keeps_a_square_square(tmp_path):
    wide = np.full((32, 64), 50)
    wide[8:24, 24:40] = 250
    save_image(tmp_path / "a.png", wide)
    for fit, extent in (("pad", [8, 8]), ("squash", [16, 8])):
        pixels = decode_file(tmp_path / "a.png", OPTIONS._replace(fit=fit))[..., 0]
        assert (np.ptp(np.argwhere(pixels > 150), axis=0) + 1).tolist() == extent
        assert pixels[0, 0] == 50


@pytest.mark.parametrize(
    ("size", "decoded_width"), [((1600, 800), 200), ((804, 600), 201), ((801, 600), 801)]
)
def test_large_jpeg_decodes_at_a_reduced_scale_with_the_same_result(tmp_path, size, decoded_width):
    Image.fromarray(GREY).resize(size, Image.Resampling.NEAREST).save(jpeg := tmp_path / "a.jpg")
    Image.open(jpeg).save(png := tmp_path / "a.png")
    assert read_page(list_pages(jpeg)[0], min_side=96)[0].width == decoded_width
    assert np.abs(decode_file(jpeg, OPTIONS).astype(int) - decode_file(png, OPTIONS)).max() <= 2


def test_high_bit_depth_images_keep_their_relative_brightness(dataset):
    values = np.rint(GREY / 255 * 4095).astype(np.uint16)
    Image.fromarray(values).save(dataset / "target/bright.png")
    Image.fromarray(values // 8).save(dataset / "target/dim.tiff")
    splits = load_splits(dataset)
    assert (get_pool_pixels(splits, "bright.png")[..., 0] == GREY).all()
    assert np.abs(get_pool_pixels(splits, "dim.tiff")[..., 0] - GREY / 8).max() <= 1


def test_unreadable_files_are_listed_and_system_files_ignored(dataset):
    contents = (dataset / "target/red/red0.png").read_bytes()
    for name in ("cut.png", "._red0.png", ".DS_Store", "Thumbs.db"):
        (dataset / "target" / name).write_bytes(contents[:400])
    (dataset / "target/notes.txt").write_text("no image")
    (dataset / "source/loose.png").write_bytes(contents)
    for splits in (load_splits(dataset), load_splits(dataset)):  # The second comes from the cache.
        assert {path.name for path in splits.skipped} == {"cut.png", "notes.txt", "loose.png"}
        assert len(splits.images["pool"].names) == 60
        for name in splits.images["pool"].names:
            assert (
                get_pool_pixels(splits, name) == np.asarray(Image.open(dataset / "target" / name))
            ).all()


def test_images_are_decoded_once_and_again_when_they_change(dataset, monkeypatch):
    load_splits(dataset)
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode_image", lambda *_: pytest.fail("decoded twice"))
        load_splits(dataset)
    save_image(dataset / "target/red/red0.png", GREY)
    assert (get_pool_pixels(load_splits(dataset), "red/red0.png")[..., 0] == GREY).all()


def test_symlinks_are_followed_except_for_cycles(tmp_path):
    save_image(tmp_path / "elsewhere/a.png", GREY)
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "pool")
    assert list(list_files_recursively(tmp_path / "pool")) == ["link/a.png"]


def test_interrupted_decoding_resumes(tmp_path, monkeypatch):
    for index in range(30):
        save_image(tmp_path / f"{index}.png", np.roll(GREY, 99 + index))
    for index in range(0, 30, 4):
        (tmp_path / f"{index}.png").write_bytes((tmp_path / f"{index}.png").read_bytes()[:500])
    files = FileList(tmp_path, dict.fromkeys(list_files_recursively(tmp_path), 0))
    scan = image_cache.scan_files(files, skip_progress, read_metadata)
    monkeypatch.setattr(image_cache, "FLUSH_INTERVAL_SECONDS", 0)
    totals = []

    def stop_after_twenty(items, total, description):
        totals.append(total)
        yield from islice(items, 20)
        if total > 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        image_cache.load_images(scan, OPTIONS, stop_after_twenty)
    images = image_cache.load_images(scan, OPTIONS, stop_after_twenty)
    assert (totals, len(images.names), len(images.errors)) == ([30, 10], 22, 8)
    for name, pixels in zip(images.names, images.pixels, strict=True):
        assert (pixels == decode_file(tmp_path / name, OPTIONS)).all()
