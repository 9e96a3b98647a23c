import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from experiments.cli.main import main
from experiments.particles.background import compute_temporal_median
from experiments.particles.detection import DetectorSettings, detect_particles
from tests.cli import read_usage_error
from tests.helpers import HYPOTHESIS_SETTINGS, read_csv, save_image

FRAME_COUNT = 24
pytestmark = pytest.mark.usefixtures("skip_report")


def get_centres(index, speed):
    """The first two particles cross, and the last stays on the border."""
    step = speed * index
    return [(30 + step, 40), (170 - step, 44), (25 + step, 100), (175 - step, 140), (100, 2)]


def create_frames(speed=6, is_dark=False):
    rng, frames = np.random.default_rng(0), []
    for index in range(FRAME_COUNT):
        frame = np.full((170, 200), 0.15)
        for centre in get_centres(index, speed):
            cv2.circle(frame, centre, 10, 0.8, cv2.FILLED)
        frame = (1 - frame if is_dark else frame) * np.linspace(0.6, 1, 200) * rng.uniform(0.9, 1)
        frames.append((255 * frame + rng.normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8))
    return frames


def save_recording(frames, directory, kind):
    if kind == "directory":
        for index, frame in enumerate(frames):
            save_image(directory / f"frames/frame{index}.png", frame)
        (directory / "frames/camera.xml").write_text("<settings/>")
        return directory / "frames"
    if kind.endswith("tif"):
        with tifffile.TiffWriter(directory / kind) as writer:
            for frame in frames:
                writer.write(frame.astype(np.uint16) * 16, contiguous=kind == "contiguous.tif")
    else:
        writer = cv2.VideoWriter(
            str(directory / kind), cv2.VideoWriter.fourcc(*"MJPG"), 25, (200, 170), False
        )
        for frame in frames:
            writer.write(frame)
        writer.release()
    return directory / kind


@pytest.mark.parametrize(
    ("kind", "speed", "is_dark"),
    [
        ("directory", 6, False),
        ("stack.tif", 6, True),
        ("film.avi", 6, False),
        ("directory", 0, True),
    ],
)
def test_each_particle_is_found_and_counts_once(tmp_path, kind, speed, is_dark):
    recording, out = save_recording(create_frames(speed, is_dark), tmp_path, kind), tmp_path / "out"
    assert (
        main(["particles", str(recording), f"--out={out}", "--pixel-size=0.5", "--frame-rate=100"])
        == 0
    )
    rows = read_csv(out / "particles.csv")
    counted, identities = [row for row in rows if not row["flag"]], set()
    for row in (row for row in counted if not row["split"]):
        distances = np.hypot(
            *(
                np.array(get_centres(int(row["frame"]), speed)) - [float(row["x"]), float(row["y"])]
            ).T
        )
        assert distances.min() < 1 and float(row["diameter_mm"]) == pytest.approx(10.5, abs=0.8)
        assert float(row["speed_mm_s"] or 50 * speed) == pytest.approx(50 * speed, abs=25)
        identities.add((row["particle"], distances.argmin()))
    assert len(identities) == len({particle for particle, _ in identities}) == 4
    assert len(counted) >= 4 * FRAME_COUNT - 10
    assert ("touching" if speed else "border") in {row["flag"] for row in rows}
    assert len(list(out.glob("crops/*.png"))) == len(counted) and (out / "overlay.png").exists()
    crop = cv2.imread(str(out / counted[0]["crop"]), cv2.IMREAD_GRAYSCALE)
    assert crop.shape == (64, 64) and crop[32, 32] > 190 and not crop[0].any()


@pytest.mark.parametrize("kind", ["directory", "stack.tif", "contiguous.tif", "film.avi"])
def test_a_truncated_recording_keeps_its_rows(tmp_path, capsys, kind):
    recording = save_recording(create_frames(), tmp_path, kind)
    file = recording / "frame15.png" if kind == "directory" else recording
    file.write_bytes(file.read_bytes()[: int(0.65 * file.stat().st_size)])
    message = read_usage_error(main(["particles", str(recording), f"--out={tmp_path}/out"]), capsys)
    assert file.name in message and "truncated" in message
    if kind != "contiguous.tif":  # Its directories are all at the end.
        assert 10 < int(read_csv(tmp_path / "out/particles.csv")[-1]["frame"]) < 17


def test_a_stack_cut_between_pages_is_reported(tmp_path, capsys):
    file = save_recording(create_frames(), tmp_path, "stack.tif")
    with tifffile.TiffFile(file) as stack:
        offset = stack.pages[9].offset
    file.write_bytes(file.read_bytes()[:offset])
    assert "after 9 pages" in read_usage_error(
        main(["particles", str(file), f"--out={tmp_path}/out"]), capsys
    )


def test_other_files_are_never_replaced(tmp_path, capsys):
    recording, out = save_recording(create_frames(), tmp_path, "directory"), tmp_path / "out"
    assert main(["particles", str(recording), f"--out={out}"]) == 0
    (out / "crops/mine.png").touch()
    files = {path: path.read_bytes() for path in out.rglob("*.*")}
    assert main(["particles", str(recording), f"--out={out}", "--max-frames=1"]) == 0
    assert len(list(out.glob("preview/crops/*"))) == 4
    assert files == {path: path.read_bytes() for path in files}
    edited = (out / "tracks.csv").read_text().replace("speed", "speed,notes")
    (out / "tracks.csv").write_text(edited)
    assert (
        main(["particles", str(recording), f"--out={out}", "--region", "0", "80", "200", "90"]) == 0
    )
    assert [path.read_text() for path in out.glob("*backup*")] == [edited]
    rows = read_csv(out / "particles.csv")
    assert {round(float(row["y"])) for row in rows} == {100, 140}
    assert len(list(out.glob("crops/*"))) == len(rows) + 1 and (out / "crops/mine.png").exists()
    assert "another recording" in read_usage_error(
        main(["particles", str(recording / "frame0.png"), f"--out={out}"]), capsys
    )


def test_a_recording_without_particles_gives_no_row(tmp_path):
    frames = np.random.default_rng(0).normal(90, 4, (8, 170, 200)).astype(np.uint8)
    assert (
        main(
            [
                "particles",
                str(save_recording(frames, tmp_path, "directory")),
                f"--out={tmp_path}/out",
            ]
        )
        == 0
    )
    assert read_csv(tmp_path / "out/particles.csv") == []


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 179), st.integers(25, 40), st.integers(8, 18))
def test_an_ellipse_is_measured(angle, long_radius, short_radius):
    image = cv2.ellipse(
        np.zeros((100, 100), np.int16),
        (48, 51),
        (long_radius, short_radius),
        -angle,
        0,
        360,
        100,
        cv2.FILLED,
    )
    (detection,) = detect_particles(image, DetectorSettings(50))
    expected = (
        48,
        51,
        2 * (long_radius * short_radius) ** 0.5 + 1,
        2 * long_radius + 1,
        2 * short_radius + 1,
    )
    assert detection[:5] == pytest.approx(expected, abs=1.5) and not detection.is_touching
    assert abs((detection.angle - angle + 90) % 180 - 90) < 2


@pytest.mark.parametrize("count", [1, 3, 15])
def test_temporal_median_equals_numpys(count):
    frames = np.random.default_rng(0).integers(256, size=(count, 9, 9), dtype=np.uint8)
    assert (compute_temporal_median(frames) == np.median(frames, axis=0)).all()


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 359), st.integers(7, 21), st.integers(7, 21), st.integers(0, 3))
def test_two_touching_discs_are_split(angle, first_radius, second_radius, overlap):
    distance, image = first_radius + second_radius - overlap, np.zeros((140, 140), np.int16)
    centre = np.rint(70 + distance * np.array([np.cos(angle), np.sin(angle)])).astype(int).tolist()
    expected = {(70, 70): first_radius, tuple(centre): second_radius}
    for point, radius in expected.items():
        cv2.circle(image, point, radius, 100, cv2.FILLED)
    detections = detect_particles(image, DetectorSettings(50, max_cut_count=5))
    assert [detection.flag for detection in detections] == ["", ""]
    for point, radius in expected.items():
        nearest = min(
            detections, key=lambda detection: np.hypot(*np.subtract(detection[:2], point))
        )
        assert nearest[:3] == pytest.approx((*point, 2 * radius), abs=2)


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 10**6))
def test_any_outline_can_be_cut(seed):
    image = (np.random.default_rng(seed).random((24, 24)) < 0.3) * np.int16(100)
    detections = detect_particles(image, DetectorSettings(50, max_cut_count=5))
    assert all(0 <= detection.x < 24 and detection.diameter >= 2 for detection in detections)


def test_a_users_crops_equal_the_detected_ones(tmp_path):
    frames = create_frames(is_dark=True)
    recording = save_recording(frames, tmp_path, "directory")
    assert main(["particles", str(recording), f"--out={tmp_path}/out"]) == 0
    save_image(tmp_path / "mine/disc/a.jpg", frames[0][80:117, 5:50])
    save_image(tmp_path / "mine/disc/empty.png", np.full((30, 30), 200))
    assert main(["crops", f"{tmp_path}/mine", f"--out={tmp_path}/source"]) == 0
    (row,) = (
        r for r in read_csv(tmp_path / "out/particles.csv")[:5] if abs(float(r["y"]) - 100) < 1
    )
    (file,) = tmp_path.glob("source/disc/*")
    actual, expected = (
        cv2.imread(str(f), 0).astype(int) for f in (file, tmp_path / "out" / row["crop"])
    )
    assert (
        np.abs(actual - expected).mean() < 10
        and actual.max() == expected.max()
        and not actual[0].any()
    )
