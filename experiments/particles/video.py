"""Read a video through OpenCV's FFmpeg, with its timestamps, bit depth and pixel aspect."""

import io
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from datamodules.errors import InputError
from experiments.particles.containers import is_truncated

GREY_16 = b"Y1\0\x10"  # The only deep pixel format that OpenCV can return whole.
STANDALONE_PACKET_STARTS = (b"\0\0\1", b"\0\0\0\1", b"\xff\xd8")  # MPEG's codecs, and JPEG.
SIZE_CHECK_INTERVAL = 10  # Frames.


@contextmanager
def _open_capture(stream: Any, *parameters: int) -> Iterator[cv2.VideoCapture]:
    """OpenCV gets a stream, since it crashes on a path that is not UTF-8."""
    log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    with stream:
        capture = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, list(parameters))
        try:
            yield capture
        finally:
            capture.release()
            cv2.utils.logging.setLogLevel(log_level)


def _get_size(capture: cv2.VideoCapture) -> tuple[int, int]:
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


class Video:
    def __init__(self, file: Path, warn: Callable[[str, str], None]) -> None:
        self.file = file
        with _open_capture(file.open("rb")) as capture:
            if not capture.grab():
                raise InputError(f"{file} is not a readable image or video. It may be truncated.")
            self.size = _get_size(capture)
            ratio = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
            self._pixel_aspect = ratio[0] / ratio[1] if min(ratio) > 0 else 1.0
            if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180:  # OpenCV rotates the frames.
                self._pixel_aspect = 1 / self._pixel_aspect
            tag = (int(capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32).to_bytes(4, "little")
        # FFmpeg's tag for a deep format ends in its bit count, or starts with it if big-endian.
        self.is_deep = (tag[0] in b"YG" and 8 < tag[3] <= 16) or (
            tag[3] in b"YG" and 8 < tag[0] <= 16
        )
        self._program = shutil.which("ffmpeg") if self.is_deep and tag != GREY_16 else None
        if self.is_deep and tag != GREY_16 and not self._program:
            self.is_deep = False
            warn(
                "bit_depth", "Only the video's top 8 bits are read. Install ffmpeg for all of them."
            )
        self.times, self._resize_index = self._scan_packets()

    def _scan_packets(self) -> tuple[np.ndarray, int | None]:
        """Return the sorted timestamps, and the first frame of another size, without decoding all.

        OpenCV would rescale such frames silently.
        """
        times: list[float] = []
        sizes: dict[tuple[int, int], int] = {}
        checked_index = -SIZE_CHECK_INTERVAL
        with _open_capture(self.file.open("rb"), cv2.CAP_PROP_FORMAT, -1) as capture:
            while (packet := capture.read()[1]) is not None:
                if (
                    capture.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME)
                    and len(times) >= checked_index + SIZE_CHECK_INTERVAL
                    and packet[0, :4].tobytes().startswith(STANDALONE_PACKET_STARTS)
                ):
                    with _open_capture(io.BytesIO(packet.tobytes())) as single:
                        if single.isOpened() and min(size := _get_size(single)) > 0:
                            sizes.setdefault(size, len(times))
                    checked_index = len(times)
                times.append(capture.get(cv2.CAP_PROP_POS_MSEC))
        return np.sort(times), [*sizes.values(), None, None][1]

    def iterate_frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each timestamp in milliseconds, and grey square pixels of uint8 or uint16."""
        parameters = (cv2.CAP_PROP_CONVERT_RGB, 0) if self.is_deep else ()
        deep_frames = self._decode_with_program() if self._program else None
        with _open_capture(self.file.open("rb"), *parameters) as capture:
            for index in count():
                if not capture.grab():
                    break
                if index == self._resize_index:
                    raise InputError(f"{self.file} changes its frame size near frame {index}.")
                pixels = next(deep_frames) if deep_frames else capture.retrieve()[1]
                if pixels.ndim == 3:
                    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
                if (aspect := self._pixel_aspect) != 1:
                    pixels = cv2.resize(pixels, None, fx=max(aspect, 1), fy=max(1 / aspect, 1))
                yield capture.get(cv2.CAP_PROP_POS_MSEC), pixels
        if is_truncated(self.file):
            raise InputError(f"{self.file} is truncated: it ends after {index:,} frames.")

    def _decode_with_program(self) -> Iterator[np.ndarray]:
        source = "-protocol_whitelist", "file", "-i", f"file:{self.file.absolute()}"
        output = (
            "-map",
            "0:v:0",
            "-fps_mode",
            "passthrough",
            "-pix_fmt",
            "gray16le",
            "-f",
            "rawvideo",
        )
        command = [str(self._program), "-nostdin", "-v", "quiet", *source, *output, "-"]
        width, height = self.size
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            while len(contents := process.stdout.read(2 * width * height)) == 2 * width * height:
                yield np.frombuffer(contents, "<u2").reshape(height, width)
        raise InputError(
            f"{self._program} cannot decode all of {self.file}. It must be 5.1 or later."
        )
