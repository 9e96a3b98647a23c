"""File formats, detected by content: Pillow, tifffile, imagecodecs and pi-heif read the samples."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from math import gcd, prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

MAX_PIXEL_COUNT, MAX_SIDE, MAX_SAMPLE_BYTES = 150_000_000, 65_535, 600_000_000
MAX_PAGE_COUNT, MAX_FRAME_COUNT = 100_000, 200  # Reading an animation's frame n takes time O(n).
# Some of Pillow's other formats run external programs.
PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
FORMATS = (*PILLOW_FORMATS, "TIFF", "HEIC")
# Video shares HEIF's container, and pi-heif reads a whole file before it rejects it.
HEIF_BRANDS = b"heic heix heim heis hevc hevx hevm hevs mif1 msf1".split()
PREMULTIPLIED_ALPHA = 1  # Values of TIFF's ExtraSamples tag.
STRAIGHT_ALPHA = 2
HIGH_BIT_DEPTH_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
MIN_IS_WHITE, MIN_IS_BLACK, RGB = range(3)  # TIFF photometric interpretations.
SIZE_ERROR = f"exceeds the limit of {MAX_PIXEL_COUNT:,} pixels, or {MAX_SIDE:,} per side"


@dataclass(frozen=True)
class MemoryFile:
    """An encoded image, with the methods of `Path` that the readers call."""

    contents: bytes

    def open(self, mode: str) -> BinaryIO:
        return io.BytesIO(self.contents)

    def read_bytes(self) -> bytes:
        return self.contents


ImageFile = Path | MemoryFile


class Page(NamedTuple):
    """One image in a file, described from its header."""

    path: ImageFile
    reader: str
    size: tuple[int, int]
    has_high_bit_depth: bool = False
    frame: int = 0
    offset: int = 0  # Of a TIFF page's directory, so that a stack is not searched for each page.


class Samples(NamedTuple):
    values: np.ndarray  # (height, width, 1 or 3), of any real dtype
    alpha: np.ndarray | None = None
    is_inverted: bool = False


def list_pages(path: ImageFile) -> list[Page]:
    with path.open("rb") as file:
        header = file.read(32)
    if header[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        pages = _list_tiff_pages(path)
    elif header[4:8] == b"ftyp" and header[8:12] in HEIF_BRANDS and b"avi" not in header:
        from pi_heif import open_heif

        images = open_heif(path.read_bytes())
        pages = [Page(path, "heif", image.size, frame=i) for i, image in enumerate(images)]
    elif header.startswith(b"\x89PNG\r\n\x1a\n") and header[24:25] == b"\x10":
        pages = [Page(path, "png", struct.unpack(">II", header[16:24]), has_high_bit_depth=True)]
    else:
        with path.open("rb") as file:
            pages = _list_pillow_pages(path, file, header)
    if not pages:
        raise ValueError("has no full-resolution image")
    for page in pages:
        if prod(page.size) > MAX_PIXEL_COUNT or max(page.size) > MAX_SIDE:
            raise ValueError(SIZE_ERROR)
        if page.reader in ("png", "jpeg2k", "ppm") and page.has_high_bit_depth:
            is_grey_png = page.reader == "png" and header[25] == 0
            _check_sample_bytes(prod(page.size) * (2 if is_grey_png else 8))
    return pages


def read_page(page: Page, min_side: int = MAX_SIDE) -> tuple[Image.Image | Samples, int]:
    """Return the image, and its EXIF orientation. A JPEG may shrink toward `min_side`."""
    if page.reader == "tiff":
        return _read_tiff_page(page)
    if page.reader == "heif":  # libheif applies the orientation, and scales to 8 bits.
        from pi_heif import open_heif

        return open_heif(page.path.read_bytes())[page.frame].to_pillow(), 1
    orientation = 1
    try:
        with page.path.open("rb") as file:
            image = Image.open(file, formats=(*PILLOW_FORMATS, "TIFF"))
            if page.reader == "pillow":
                image.seek(page.frame)
                # Only an exact divisor keeps the geometry. Other formats ignore the request.
                scale = gcd(8, *page.size, 1 << (min(page.size) // min_side // 2).bit_length())
                if scale > 1:
                    image.draft(None, (image.width // scale, image.height // scale))
                image.load()
                return image, read_orientation(image)
            if page.reader == "ppm":  # Pillow would keep the top 8 bits.
                file.seek(image.tile[0][2])
                values = np.frombuffer(file.read(6 * prod(page.size)), ">u2")
                return Samples(values.reshape(*page.size[::-1], 3)), 1
            orientation = read_orientation(image) if "exif" in image.info else 1
    except ValueError as error:
        if not _is_metadata_limit(error):
            raise
    import imagecodecs

    decode = imagecodecs.jpeg2k_decode if page.reader == "jpeg2k" else imagecodecs.png_decode
    return split_alpha(decode(page.path.read_bytes())), orientation


def read_orientation(image: Image.Image) -> int:
    """Unlike `ImageOps.exif_transpose`, this tolerates invalid values in other tags."""
    with suppress(Exception):
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def split_alpha(values: np.ndarray) -> Samples:
    """The last of two or four channels is alpha."""
    values = np.atleast_3d(values)
    if values.shape[2] > 4 or values.dtype.kind not in "uif":
        raise ValueError(f"has {values.shape[2]} bands of {values.dtype}; save grey or RGB values")
    return Samples(values) if values.shape[2] % 2 else Samples(values[..., :-1], values[..., -1])


def _is_metadata_limit(error: ValueError) -> bool:
    """Pillow's limits on PNG text chunks are process-wide, so libpng reads such files instead."""
    return "MAX_TEXT" in str(error)


def _check_sample_bytes(byte_count: int) -> None:
    if byte_count > MAX_SAMPLE_BYTES:
        raise ValueError(f"exceeds the limit of {MAX_SAMPLE_BYTES:,} bytes of samples")


def _list_pillow_pages(path: ImageFile, file: BinaryIO, header: bytes) -> list[Page]:
    try:
        image = Image.open(file, formats=PILLOW_FORMATS)
    except ValueError as error:
        if not _is_metadata_limit(error):
            raise
        return [Page(path, "png", struct.unpack(">II", header[16:24]))]
    with image:
        if image.format == "JPEG2000":  # Pillow does not expose the bit depth of colour files.
            return [Page(path, "jpeg2k", image.size, has_high_bit_depth=True)]
        if header[:2] == b"P6" and image.tile[0][3][-1] == 2**16 - 1:  # type: ignore[index]
            return [Page(path, "ppm", image.size, has_high_bit_depth=True)]
        # The further frames of a phone's JPEG are previews and gain maps.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        if count > MAX_FRAME_COUNT:
            raise ValueError(f"exceeds the limit of {MAX_FRAME_COUNT} frames; use a TIFF stack")
        is_deep = image.mode in HIGH_BIT_DEPTH_MODES
        return [Page(path, "pillow", image.size, is_deep, frame) for frame in range(count)]


@contextmanager
def _open_tiff(path: ImageFile) -> Iterator[Any]:
    import tifffile

    # Without these flags, tifffile would open other files, or read all pages on every call.
    with (
        path.open("rb") as file,
        tifffile.TiffFile(file, _multifile=False, is_lsm=False, is_scanimage=False) as tiff,
    ):
        yield tiff


def has_missing_pages(last_page: Page) -> bool:
    """A truncated TIFF stack ends on a link to a page beyond the end of the file."""
    if not last_page.offset:
        return False
    with _open_tiff(last_page.path) as tiff:
        layout, file = tiff.tiff, tiff.filehandle
        file.seek(last_page.offset)
        (tag_count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
        file.seek(tag_count * layout.tagsize, 1)
        link = file.read(layout.offsetsize)
        return (
            len(link) < layout.offsetsize
            or struct.unpack(layout.offsetformat, link)[0] >= file.size
        )


def has_time_and_depth(page: Page) -> bool:
    """The pages of such a stack are no sequence in time."""
    if not page.offset:
        return False
    with _open_tiff(page.path) as tiff:
        sizes = tiff.series[0].sizes if tiff.is_imagej or tiff.is_ome or tiff.is_shaped else {}
    return min(sizes.get("time", 1), sizes.get("depth", 1)) > 1


def _list_tiff_pages(path: ImageFile) -> list[Page]:
    pages = []
    with _open_tiff(path) as tiff:
        for index, page in enumerate(islice(tiff.pages, MAX_PAGE_COUNT + 1)):
            if index == MAX_PAGE_COUNT:
                raise ValueError(f"exceeds the limit of {MAX_PAGE_COUNT:,} pages")
            if page.is_reduced or page.is_mask:
                continue
            is_plain = page.photometric in (MIN_IS_WHITE, MIN_IS_BLACK, RGB) and page.dtype
            reader = "tiff" if is_plain and np.min(page.bitspersample) >= 8 else "pillow"
            if reader == "tiff":
                _check_sample_bytes(max(page.size, prod(page.chunks)) * page.dtype.itemsize)
            if page.imagedepth > 1:
                raise ValueError("is a volume in a single page; save one page per slice")
            size, is_deep = (
                (page.imagewidth, page.imagelength),
                reader == "tiff" and page.dtype != "u1",
            )
            pages.append(Page(path, reader, size, is_deep, index, page.offset))
        for series in tiff.series if tiff.is_imagej or tiff.is_ome or tiff.is_shaped else ():
            if series.is_truncated:
                raise ValueError(
                    "is truncated, or a stack without a directory per page; use BigTIFF"
                )
            if series.sizes.get("channel", 1) > 1 and len(series.pages) > 1:
                raise ValueError("has a page per channel; save one channel, or merge them to RGB")
    return pages


def _read_tiff_page(location: Page) -> tuple[Samples, int]:
    import tifffile

    with _open_tiff(location.path) as tiff:
        tiff.filehandle.seek(location.offset)
        page = tifffile.TiffPage(tiff, location.frame)
        if max(page.databytecounts) > tiff.filehandle.size:
            raise ValueError("is truncated")
        if page.compression == tifffile.COMPRESSION.LZW:
            import imagecodecs  # tifffile's LZW codec can crash on corrupt data, unlike libtiff's.

            file = location.path
            contents: Any = np.memmap(file, mode="r") if isinstance(file, Path) else file.contents
            values = imagecodecs.tiff_decode(contents, location.frame)
        else:
            values = page.asarray(maxworkers=1)
        # The axes are separate samples, depth, height, width and contiguous samples.
        values = values.reshape(page.shaped)[:, 0]
        orientation = page.tags.valueof("Orientation", 1)
    values = np.moveaxis(values[..., 0], 0, -1) if len(values) > 1 else values[0]
    count = 3 if page.photometric == RGB else 1
    extra_sample = page.extrasamples[0] if values.shape[2] == count + 1 and page.extrasamples else 0
    has_alpha = extra_sample in (PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA)
    if values.shape[2] != count and not has_alpha and count == 1:
        raise ValueError(f"has {values.shape[2]} bands of unknown meaning; save grey or RGB")
    colour, alpha = split_alpha(values[..., :count]).values, None
    if has_alpha:
        band = values[..., count]
        # Writers tag any fourth band as alpha, so the samples must also fit the tag.
        if extra_sample == PREMULTIPLIED_ALPHA and (colour <= band[..., None]).all():
            colour, alpha = _unpremultiply_colour(colour, band), band
        elif np.count_nonzero(band == get_opaque_value(band)) >= np.count_nonzero(band) / 2:
            alpha = band
    return Samples(colour, alpha, is_inverted=page.photometric == MIN_IS_WHITE), orientation


def _unpremultiply_colour(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    opacity = alpha.astype(np.float32) / get_opaque_value(alpha)
    opacity[opacity == 0] = 1
    straight = np.empty_like(colour)
    for channel in range(colour.shape[2]):  # Limits the floating-point temporaries.
        values = colour[..., channel] / opacity
        straight[..., channel] = values if colour.dtype.kind == "f" else values.round()
    return straight


def get_opaque_value(alpha: np.ndarray) -> float:
    return 1.0 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
