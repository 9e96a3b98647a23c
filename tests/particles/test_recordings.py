"""The same motion, stored in the ways that cameras and people store it."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from experiments.cli.main import main
from experiments.particles import frames
from tests.cli import read_usage_error
from tests.helpers import read_csv

VIDEOS = Path(__file__).parents[1] / "fixtures/videos"
FRAME_COUNT, SPEED, DIAMETER = 30, 3, 11.3
pytestmark = pytest.mark.usefixtures("skip_report")


def create_frame(index, background=200.0, foreground=60.0, noise=2.0, dtype=np.uint8):
    """Four discs. A negative index has none."""
    (rows, columns), coverage = np.indices((96, 128)), np.zeros((96, 128))
    for disc in range(4 if index >= 0 else 0):
        distances = np.hypot(columns - 12 - 5 * disc - SPEED * index, rows - 24 - 20 * disc)
        coverage += (5.5 - distances).clip(0, 1)
    values = np.random.default_rng(index + 99).normal(background, noise, coverage.shape)
    return (values + (foreground - background) * coverage).round().astype(dtype)


def save_frames(directory, images_by_number):
    directory.mkdir()
    for number, image in images_by_number.items():
        Image.fromarray(image).save(directory / f"cam2_{number}.png")
    return directory


def analyse(recording, tmp_path, *options):
    assert main(["particles", str(recording), f"--out={tmp_path}/out", *map(str, options)]) == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    values = summary["classes"]["all"]
    assert values["count"] == len(read_csv(tmp_path / "out/tracks.csv")) == 4
    assert values["median_speed"]["value"] == pytest.approx(SPEED, rel=0.02)
    assert values["median_diameter"]["value"] == pytest.approx(DIAMETER, rel=0.06)
    return [warning["code"] for warning in summary["warnings"]]


KEPT = [*range(10), *range(17, 22), *range(24, FRAME_COUNT)]


@pytest.mark.parametrize(
    ("indices_by_number", "expected"),
    [
        ({100 + 5 * index: index for index in range(FRAME_COUNT)}, []),
        ({index: index for index in KEPT}, ["missing_frames"]),
        (dict(enumerate(KEPT)), ["dropped_frames"]),
        (dict(enumerate([*range(12), 11, 11, *range(14, FRAME_COUNT)])), ["dropped_frames"]),
    ],
)
def test_gaps_change_no_count_or_speed(tmp_path, indices_by_number, expected):
    images = {number: create_frame(index) for number, index in indices_by_number.items()}
    assert analyse(save_frames(tmp_path / "frames", images), tmp_path) == expected


@pytest.mark.parametrize("sample_size", [24, 1])
def test_a_deep_stack_may_start_empty(tmp_path, monkeypatch, sample_size):
    monkeypatch.setattr(frames, "LEVEL_SAMPLE_SIZE", sample_size)
    stack = [create_frame(i, 30_000, 24_000, 100, np.uint16) for i in range(-12, FRAME_COUNT)]
    tifffile.imwrite(tmp_path / "stack.tif", np.stack(stack))
    assert analyse(tmp_path / "stack.tif", tmp_path) == []


def test_twelve_bits_in_a_16_bit_video_under_any_name(tmp_path):
    options = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    codec = cv2.VideoWriter.fourcc(*"FFV1")
    writer = cv2.VideoWriter(f"{tmp_path}/a.mkv", cv2.CAP_FFMPEG, codec, 30, (128, 96), options)
    for index in range(FRAME_COUNT):
        writer.write(create_frame(index, 900, 500, 8, np.uint16))
    writer.release()
    assert analyse((tmp_path / "a.mkv").rename(tmp_path / os.fsdecode(b"\xe9")), tmp_path) == []


@pytest.mark.parametrize(
    "name", ["variable-rate.mkv", "anamorphic.mts", "trimmed.mp4", "plain.mpg"]
)
def test_intact_videos_are_read_and_truncated_ones_reported(tmp_path, capsys, name):
    assert analyse(VIDEOS / name, tmp_path) == (["missing_frames"] if "variable" in name else [])
    contents = (VIDEOS / name).read_bytes()
    (tmp_path / name).write_bytes(contents[: len(contents) * 4 // 5])
    status = main(["particles", str(tmp_path / name), f"--out={tmp_path}/cut"])
    assert "truncated" in read_usage_error(status, capsys)


@pytest.mark.parametrize("has_program", [True, False])
def test_a_12_bit_video_says_when_it_loses_bits(tmp_path, monkeypatch, has_program):
    if not has_program:
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    assert analyse(VIDEOS / "12-bit.mp4", tmp_path) == ([] if has_program else ["bit_depth"])


@pytest.mark.parametrize("has_mask", [False, True])
def test_burned_in_text_is_left_out(tmp_path, has_mask):
    images = {index: create_frame(index) for index in range(FRAME_COUNT)}
    for index, image in images.items():
        cv2.putText(image, f"{37 * index:04d}", (80, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 0)
    Image.fromarray(np.indices((96, 128))[0] > 15).save(tmp_path / "mask.png")
    options = ["--mask", tmp_path / "mask.png"] if has_mask else []
    codes = analyse(save_frames(tmp_path / "frames", images), tmp_path, *options)
    assert ("stationary_detections" in codes) != has_mask


def test_unusable_recordings_are_refused(tmp_path, capsys, monkeypatch):
    def read_error(recording, *options):
        status = main(["particles", str(recording), f"--out={tmp_path / recording.stem}", *options])
        return read_usage_error(status, capsys)

    stack = np.zeros((3, 2, 8, 8), np.uint8)
    tifffile.imwrite(tmp_path / "z.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    assert "z slices" in read_error(tmp_path / "z.tif")
    assert "changes its frame size near frame 15" in read_error(VIDEOS / "resized.mkv")
    assert "not within 128 x 96" in read_error(
        VIDEOS / "plain.mpg", "--region", "9", "0", "128", "9"
    )
    monkeypatch.setattr(frames, "MAX_FRAME_PIXELS", 10_000)
    assert "exceeds the limit" in read_error(VIDEOS / "plain.mpg")
