"""File formats, orientation, bands and stacks."""

import errno
import struct
import tracemalloc
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile
from PIL.PngImagePlugin import PngInfo

from datamodules.io.decoding import DecodeOptions
from datamodules.io.readers import list_pages
from tests.helpers import create_picture, decode_file, get_pool_pixels, load_splits

RGB = np.rint(create_picture(0, is_colour=True) * 255).astype(np.uint8)
GREY = RGB[..., 0]
RGB_12_BIT = np.rint(RGB / 255 * 4095).astype(np.uint16)


def save_with_pillow(mode, kind, **options):
    return lambda path: Image.fromarray(GREY).convert(mode).save(path, kind, **options)


def save_tiff(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def save_png_with_large_metadata(path):
    (metadata := PngInfo()).add_text("XML:com.adobe.xmp", "history " * 200_000, zip=True)
    Image.fromarray(RGB).save(path, "PNG", pnginfo=metadata)


def save_ppm(path):
    path.write_bytes(b"P6 32 32 65535\n" + RGB_12_BIT.astype(">u2").tobytes())


LOSSLESS_FILES = {
    "grey PNG": (save_with_pillow("L", "PNG"), GREY),
    "palette PNG": (save_with_pillow("P", "PNG"), GREY),
    "opaque PNG": (save_with_pillow("RGBA", "PNG"), GREY),
    "CMYK TIFF": (save_with_pillow("CMYK", "TIFF"), GREY),
    "LZW TIFF": (save_with_pillow("RGB", "TIFF", compression="tiff_lzw"), GREY),
    "BMP": (save_with_pillow("RGB", "BMP"), GREY),
    "WebP": (save_with_pillow("RGB", "WEBP", lossless=True), GREY),
    "AVIF": (save_with_pillow("L", "AVIF", quality=100), GREY),
    "JPEG 2000": (save_with_pillow("RGB", "JPEG2000"), GREY),
    "12-bit JPEG 2000": (lambda p: p.write_bytes(imagecodecs.jpeg2k_encode(RGB_12_BIT)), RGB),
    "12-bit colour PNG": (lambda p: p.write_bytes(imagecodecs.png_encode(RGB_12_BIT)), RGB),
    "12-bit colour PPM": (save_ppm, RGB),
    "12-bit colour TIFF": (save_tiff(RGB_12_BIT), RGB),
    "big-endian tiled BigTIFF": (
        save_tiff(RGB_12_BIT, byteorder=">", bigtiff=True, tile=(16, 16), compression="zlib"),
        RGB,
    ),
    "planar TIFF": (
        save_tiff(RGB_12_BIT.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        RGB,
    ),
    "planar float LZW TIFF": (
        save_tiff(
            np.float32(RGB / 255).transpose(2, 0, 1),
            photometric="rgb",
            planarconfig="separate",
            compression="lzw",
            predictor=True,
        ),
        RGB,
    ),
    "tiled LZW TIFF": (save_tiff(RGB_12_BIT, byteorder=">", tile=(16, 16), compression="lzw"), RGB),
    "float64 TIFF": (save_tiff(GREY / 255), GREY),
    "float16 TIFF": (save_tiff((GREY / 255).astype(np.float16)), GREY),
    "float colour TIFF": (save_tiff(np.float32(RGB / 255), photometric="rgb"), RGB),
    "min-is-white TIFF": (save_tiff(4095 - RGB_12_BIT[..., 0], photometric="miniswhite"), GREY),
    "near-infrared band": (save_tiff(np.dstack([RGB, GREY // 8])), RGB),
    "large metadata": (save_png_with_large_metadata, RGB),
    "alpha of zeros": (lambda p: Image.fromarray(np.dstack([RGB, 0 * GREY])).save(p, "PNG"), RGB),
}


@pytest.mark.parametrize("kind", LOSSLESS_FILES)
def test_format_is_detected_by_content_and_decoded_exactly(dataset, kind):
    save, expected = LOSSLESS_FILES[kind]
    save(dataset / "target/a.JPG")
    assert (get_pool_pixels(load_splits(dataset), "a.JPG") == np.atleast_3d(expected)).all()


def test_heic(dataset):
    """The fixture is the array below, encoded by libheif at quality 90."""
    y, x = np.mgrid[:64, :64]
    expected = np.dstack([4 * x, 4 * y, 255 * ((x < 16) & (y < 16))])
    (dataset / "target/a.heic").symlink_to(Path(__file__).parents[1] / "fixtures/gradient.heic")
    assert (
        np.abs(get_pool_pixels(load_splits(dataset, image_size=64), "a.heic") - expected).max() < 9
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_matches_the_exif_standard(dataset, kind, orientation):
    transposed = RGB.transpose(1, 0, 2)
    stored = [RGB[:, ::-1], RGB[::-1, ::-1], RGB[::-1], transposed, transposed[::-1]]
    stored += [transposed[::-1, ::-1], transposed[:, ::-1]]
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(stored[orientation - 2]).save(dataset / "target/a", kind, exif=exif, lossless=1)
    assert (get_pool_pixels(load_splits(dataset), "a") == RGB).all()


def test_orientation_is_applied_beside_an_invalid_exif_tag(dataset):
    entries = struct.pack("<HHIH2xHHI4s", 274, 3, 1, 6, 282, 2, 3, b"72")  # A resolution as text.
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(np.rot90(GREY)).save(dataset / "target/a.jpg", exif=exif, quality=100)
    assert np.abs(get_pool_pixels(load_splits(dataset), "a.jpg")[..., 0] - GREY * 1.0).max() <= 2


@pytest.mark.parametrize(("colour", "background"), [(30, 255), (255, 0)])
def test_transparent_background_contrasts_with_the_content(dataset, colour, background):
    mask = GREY > 128
    values = np.dstack([np.full_like(RGB, colour), mask * np.uint8(255)])
    Image.fromarray(values).save(dataset / "target/a.png")
    pixels = get_pool_pixels(load_splits(dataset), "a.png")
    assert (pixels == np.where(mask, colour, background)[..., None]).all()


@pytest.mark.parametrize("name", ["stack.tif", "stack.gif"])
def test_each_page_is_an_image(dataset, name):
    pages = [np.roll(GREY, index, axis=0) for index in range(20)]
    first, *rest = map(Image.fromarray, pages)
    first.save(dataset / "target" / name, compression="tiff_lzw", save_all=True, append_images=rest)
    splits = load_splits(dataset)
    for number, page in enumerate(pages, 1):
        assert (get_pool_pixels(splits, f"{name}#page={number}")[..., 0] == page).all()


def test_pyramid_levels_are_not_pages(dataset):
    with tifffile.TiffWriter(dataset / "target/a.tif") as writer:
        writer.write(RGB)
        writer.write(RGB[::2, ::2], subfiletype=1)
    assert (get_pool_pixels(load_splits(dataset), "a.tif") == RGB).all()


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (
            save_tiff(np.dstack([GREY] * 5), photometric="minisblack", planarconfig="contig"),
            "has 5 bands",
        ),
        (
            save_tiff(np.stack([GREY * 0, GREY]), imagej=True, metadata={"axes": "CYX"}),
            "a page per channel",
        ),
        (save_tiff(np.stack([GREY] * 6), imagej=True, truncate=True), "without a directory"),
        (save_tiff(GREY * 1j), "complex128"),
        (save_tiff(GREY * np.nan), "every pixel is NaN"),
        (lambda path: Image.new("1", (12_500, 12_500)).save(path, "PNG"), "150,000,000 pixels"),
        (lambda path: Image.new("1", (70_000, 1)).save(path, "PNG"), "65,535 per side"),
        (save_tiff(None, shape=(9000, 9000), dtype="f8"), "600,000,000 bytes"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_ambiguous_or_oversized_file_is_skipped_with_its_cause(dataset, save, cause):
    save(dataset / "target/a")
    ((path, reason),) = load_splits(dataset).skipped.items()
    assert path.name == "a" and cause in reason


def test_operating_system_errors_are_not_cached(dataset, monkeypatch):
    Image.fromarray(RGB[::-1]).save(dataset / "target/a.png")  # A pool that is not cached yet.

    def raise_error(*_):
        raise OSError(errno.EIO, "Input/output error")

    def load_unless_in_pool(image, load=ImageFile.ImageFile.load):
        path = getattr(image.fp, "name", "")
        return raise_error() if "target/red" in path else load(image)

    with monkeypatch.context() as patch:
        patch.setattr(ImageFile.ImageFile, "load", load_unless_in_pool)
        assert len(load_splits(dataset).skipped) == 20
    assert load_splits(dataset).skipped == {}


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_premultiplied_alpha_decodes_like_straight_alpha(tmp_path, dtype):
    white = np.iinfo(dtype).max
    colour, alpha = create_picture(0, is_colour=True), np.ones((32, 32, 1))
    alpha[8:16] = 0.5
    for name, values in (("assocalpha", colour * alpha), ("unassalpha", colour)):
        samples = (np.dstack([values, alpha]) * white).round().astype(dtype)
        tifffile.imwrite(tmp_path / f"{name}.tif", samples, photometric="rgb", extrasamples=[name])
    actual, expected = (
        decode_file(tmp_path / f"{name}.tif", DecodeOptions(32, "pad"))
        for name in ("assocalpha", "unassalpha")
    )
    assert actual == pytest.approx(expected.astype(int), abs=2)


@pytest.mark.parametrize("brand", [b"isom", b"mp42", b"qt  "])
def test_a_video_is_rejected_from_its_header(tmp_path, brand):
    with (tmp_path / "a.mp4").open("wb") as file:
        file.write(b"\0\0\0\x18ftyp" + brand + b"\0\0\0\0isommp41")
        file.truncate(200_000_000)
    tracemalloc.start()
    with pytest.raises(Exception, match=r"(?i)cannot identify"):
        list_pages(tmp_path / "a.mp4")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 50_000_000
