"""Images for the browser, which reads few scientific formats and so gets what the decoder sees."""

import io
from functools import lru_cache
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeFailure, read_upright_image
from datamodules.io.levels import LevelTable
from datamodules.io.listing import parse_page_name
from datamodules.io.readers import Page, list_pages

IMAGE_SIZES = {"large": 2048, "small": 256}


def encode_image(root: Path, name: str, levels: LevelTable, max_size: int) -> bytes:
    file_name, page_index = parse_page_name(root, name)
    try:
        pages = _list_pages(root / file_name, (root / file_name).stat().st_ctime_ns)
        image = read_upright_image(pages[page_index or 0], levels, min_side=max_size)
    except Exception as error:
        raise InputError(f"{root / name}: {DecodeFailure.from_exception(error).reason}") from None
    image.thumbnail((max_size, max_size))
    image.save(encoded := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()


@lru_cache(maxsize=16)
def _list_pages(path: Path, change_time: int) -> list[Page]:
    """Listing a long stack takes longer than decoding one of its pages."""
    return list_pages(path)
