"""The single decoder, from a page of a file or an image in memory to square RGB pixels."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.errors import InputError
from datamodules.io import levels, readers
from datamodules.io.levels import IntensityRange, LevelTable
from datamodules.io.readers import Page, Samples

ResizeMode = Literal["pad", "squash"]
ImageSource = Page | Image.Image | Samples

DECODER_VERSION = 4  # Part of every cache key. Increment it when the output changes.
MAX_THREAD_COUNT, LARGE_PIXEL_COUNT = 16, 25_000_000
# One thread decodes all large images: each thread would retain its own peak of memory.
LARGE_IMAGE_EXECUTOR = ThreadPoolExecutor(1)
MIN_OVERSAMPLING = 3  # A JPEG decoded at this multiple of the output size resizes as the full one.
MIN_CONTRAST = 16  # Below this, content on a white background counts as invisible.
# Pillow's transpose method for each EXIF orientation.
TRANSPOSES = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}


class DecodeOptions(NamedTuple):
    size: int
    fit: ResizeMode
    levels: LevelTable = {}

    def to_dict(self) -> dict[str, Any]:
        white = self.levels.get("integer grey", self.levels.get("float grey", (0, 1)))[1]
        return {"size": self.size, "fit": self.fit, "white": white, "levels": dict(self.levels)}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "DecodeOptions":
        if "levels" in values:
            table = values["levels"]
        else:
            table = levels.create_format1_levels(values["white"])
        return cls(values["size"], values["fit"], table)


class ImageMetadata(NamedTuple):
    page: Page
    digest: bytes
    intensity_range: IntensityRange | None  # None for an 8-bit image.
    max_intensity: float


class DecodeFailure(NamedTuple):
    reason: str
    is_transient: bool  # An operating-system error, which says nothing about the file's contents.

    @classmethod
    def from_exception(cls, error: Exception) -> "DecodeFailure":
        """Decoders raise many types for corrupt files, so callers catch every `Exception`."""
        reason = " ".join(str(error).split()) or type(error).__name__
        if isinstance(error, ImportError) or "'imagecodecs' package" in reason:
            raise InputError(  # Skipping the image would make the answers depend on the install.
                f"An image needs a decoder that is not installed ({reason}). Run "
                "`pip install imagecodecs pi-heif`."
            )
        if isinstance(error, UnidentifiedImageError):
            reason = f"not an image in a supported format ({', '.join(readers.FORMATS)})"
        elif isinstance(error, Image.DecompressionBombError):
            reason = readers.SIZE_ERROR
        return cls(reason, isinstance(error, MemoryError) or bool(getattr(error, "errno", None)))


def read_metadata(path: Path) -> list[ImageMetadata]:
    """Return one entry per page. Only high bit depth images are decoded."""
    pages, entries = readers.list_pages(path), []
    with path.open("rb") as file:
        file_digest = hashlib.file_digest(file, "sha256").digest()
    for index, page in enumerate(pages):
        digest = derive_page_digest(file_digest, index)
        entries.append(ImageMetadata(page, digest, *_serialise_if_large(measure_page, page)))
    return entries


def derive_page_digest(file_digest: bytes, page_index: int) -> bytes:
    if page_index == 0:
        return file_digest
    return hashlib.sha256(b"%b%d" % (file_digest, page_index)).digest()


def measure_page(page: Page) -> tuple[IntensityRange | None, float]:
    """Return the intensity range and the maximum of a high bit depth image."""
    image = page.has_high_bit_depth and _convert_high_bit_depth(readers.read_page(page)[0])
    if not isinstance(image, Samples) or image.values.dtype == np.uint8:
        return None, 0.0
    maximum = float(image.values.max(where=np.isfinite(image.values), initial=0))
    return levels.measure_range(image.values), maximum


def decode_image(source: ImageSource, options: DecodeOptions) -> np.ndarray:
    """Return upright RGB pixels as uint8, of shape (size, size, 3)."""
    return _serialise_if_large(_decode_image, source, options)


def _serialise_if_large(function: Callable[..., Any], source: ImageSource, *arguments: Any) -> Any:
    """Call `function`. For a large image, wait for the single thread that handles all of them."""
    if isinstance(source, Page) and prod(source.size) > LARGE_PIXEL_COUNT:
        return LARGE_IMAGE_EXECUTOR.submit(function, source, *arguments).result()
    return function(source, *arguments)


def _decode_image(source: ImageSource, options: DecodeOptions) -> np.ndarray:
    size = options.size
    image = read_upright_image(source, options.levels, min_side=MIN_OVERSAMPLING * size)
    scale, is_squashed = size / max(image.size), options.fit == "squash"
    width, height = (size if is_squashed else max(round(s * scale), 1) for s in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    if width == height:
        return pixels
    # Padding with the median border colour adds no edge for the network to learn.
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    square = np.full((size, size, 3), np.median(border, axis=0), dtype=np.uint8)
    top, left = (size - height) // 2, (size - width) // 2
    square[top : top + height, left : left + width] = pixels
    return square


def try_decode_image(source: ImageSource, options: DecodeOptions) -> np.ndarray | DecodeFailure:
    try:
        return decode_image(source, options)
    except Exception as error:
        return DecodeFailure.from_exception(error)


def decode_images(sources: Iterable[ImageSource], options: DecodeOptions) -> Iterator[Any]:
    """Decode in threads, and yield each image's pixels or its `DecodeFailure`."""
    thread_count = min(get_available_cpu_count(), MAX_THREAD_COUNT)
    return map_with_prefetch(lambda s: try_decode_image(s, options), sources, thread_count)


def _convert_high_bit_depth(image: Image.Image | Samples) -> Image.Image | Samples:
    is_deep = isinstance(image, Image.Image) and image.mode in readers.HIGH_BIT_DEPTH_MODES
    return Samples(np.asarray(image)[..., None]) if is_deep else image


def read_upright_image(
    source: ImageSource, table: LevelTable, mode: str = "RGB", min_side: int = readers.MAX_SIDE
) -> Image.Image:
    if isinstance(source, Page):
        image, orientation = readers.read_page(source, min_side)
    else:
        image, orientation = (
            source,
            readers.read_orientation(source) if isinstance(source, Image.Image) else 1,
        )
    if isinstance(image := _convert_high_bit_depth(image), Samples):
        image = _convert_samples(image, table)
    if image.has_transparency_data:
        image = _remove_transparency(image if image.mode == "RGBA" else image.convert("RGBA"))
    image = image if image.mode == mode else image.convert(mode)
    return (
        image.transpose(Image.Transpose(TRANSPOSES[orientation]))
        if orientation in TRANSPOSES
        else image
    )


def _convert_samples(samples: Samples, table: LevelTable) -> Image.Image:
    values, alpha, is_inverted = samples
    values = values if values.dtype == np.uint8 else levels.apply_levels(values, table)
    values = 255 - values if is_inverted else values
    image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    if alpha is not None:
        opaque = readers.get_opaque_value(alpha)
        image.putalpha(Image.fromarray(levels.scale_to_uint8(alpha, 0, opaque)))
    return image


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Composite on white or, if that would hide the content, on black."""
    min_alpha, max_alpha = image.getchannel("A").getextrema()
    if min_alpha == max_alpha:  # A constant alpha channel, even of zeros, carries no shape.
        return image.convert("RGB")
    output = Image.new("RGB", image.size, "white")
    output.paste(image, mask=image)
    if min(low for low, _ in output.getextrema()) > 255 - MIN_CONTRAST:  # type: ignore[misc]
        output.paste("black", (0, 0, *image.size))
        output.paste(image, mask=image)
    return output
