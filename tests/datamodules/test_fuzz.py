"""Mutated files are read or rejected with a reason. `make fuzz` runs this for ten minutes."""

import faulthandler
import random
import resource
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datamodules.errors import InputError
from datamodules.image_folder import ImageFolderDataModule
from datamodules.io.decoding import DecodeOptions, read_metadata, try_decode_image
from datamodules.io.image_cache import scan_files, skip_progress
from datamodules.io.levels import infer_levels
from datamodules.io.listing import FileList
from experiments.config.resolve import resolve_config
from experiments.deploy.predictions_csv import read_possibly_typed_labels
from tests.datamodules.test_formats import LOSSLESS_FILES, RGB, save_tiff, save_with_pillow

QUICK_CASE_COUNT, CASE_TIMEOUT_SECONDS, MAX_MEMORY_GROWTH_KB = 600, 60, 3 * 2**20
BINARY_TOKENS = [b"\0", b"\xff", b"\0" * 4, b"\xff" * 4, b"\x7f\xff", b"\xff\x7f", b"\x01\0"]
TEXT_TOKENS = [
    *(bytes([byte]) for byte in b",;\t|\"'\r\n\0\xff\\/=#:[{&*!"),
    *(b"\xef\xbb\xbf", b"path", b"label", b"status", b"#page=2", b"../", b"1e999", b"x" * 300),
]


def mutate(contents, rng, tokens):
    contents = bytearray(contents)
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        start = rng.randrange(min(len(contents), rng.choice([64, 256, 10**6])) + 1)
        start = rng.choice([start, start, len(contents) - start])
        token = rng.choice([rng.choice(tokens), rng.randbytes(rng.randint(1, 4))])
        length = rng.choices([len(token), 0, rng.randrange(40), 10**6], [12, 3, 3, 1])[0]
        contents[start : start + length] = token
    return bytes(contents)


@pytest.fixture
def run_cases(request):
    """Calls `check(rng)` for each seed, and returns the outcomes. A hang aborts the process."""

    def run(check):
        seconds, outcomes = request.config.getoption("fuzz_seconds"), []
        deadline, initial = time.monotonic() + seconds, resource.getrusage(0).ru_maxrss
        try:
            while len(outcomes) < QUICK_CASE_COUNT or time.monotonic() < deadline:
                faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True, file=2)
                outcomes.append(check(random.Random(len(outcomes))))
                assert resource.getrusage(0).ru_maxrss - initial < MAX_MEMORY_GROWTH_KB
        finally:
            faulthandler.cancel_dump_traceback_later()
            print(f"{len(outcomes):,} cases passed, and {sum(outcomes):,} were readable.")
        return outcomes

    return run


@pytest.mark.filterwarnings("ignore")
def test_decoder(tmp_path, run_cases, caplog):
    caplog.set_level("CRITICAL", "tifffile")
    file, frames = tmp_path / "image", [Image.fromarray(np.roll(RGB, i)) for i in range(3)]
    writers = [save for save, _ in LOSSLESS_FILES.values()]
    writers += [
        save_with_pillow("RGB", "JPEG"),
        save_with_pillow("1", "TIFF", compression="group4"),
    ]
    writers += [save_tiff(np.stack([RGB] * 3), compression=name) for name in ("jpeg", "zstd", None)]
    writers += [save_tiff(np.uint16(RGB.T), **{flavour: True}) for flavour in ("imagej", "ome")]
    for kind in ("GIF", "PNG", "WEBP", "MPO"):
        writers.append(lambda p, k=kind: frames[0].save(p, k, save_all=True, append_images=frames))
    originals = [(Path(__file__).parents[1] / "fixtures/gradient.heic").read_bytes()]
    for save in writers:
        save(file)
        originals.append(file.read_bytes())

    def check(rng):
        file.write_bytes(mutate(rng.choice(originals), rng, BINARY_TOKENS))
        scan = scan_files(FileList(tmp_path, {file.name: 0}), skip_progress, read_metadata)
        entries, reasons = scan.metadata.values(), list(scan.errors.values())
        levels = infer_levels(filter(None, (entry.intensity_range for entry in entries)), {})
        for entry in entries:
            result = try_decode_image(entry.page, DecodeOptions(16, "pad", levels))
            if isinstance(result, np.ndarray):
                assert (result.shape, result.dtype) == ((16, 16, 3), np.uint8)
            else:
                reasons.append(result.reason)
        assert (entries or reasons) and all(reasons)
        return not reasons

    assert 0.1 < np.mean(run_cases(check)) < 0.9


def test_csv_and_config_readers(dataset, run_cases):
    file, source, target = dataset / "file.csv", dataset / "source", dataset / "target"
    table = 'path,label,note\n{0}red/red0.png,red,"a, b"\n{0}blue/blue0.png,blue,\n'
    config = "source: [a, b]\ntarget: t\nmethod: muvo\nsteps: 10\nmuvo: {warp: 0.5}\n"
    readers = [
        (table.format(""), ImageFolderDataModule(source, target, labels=file).list_files),
        (table.format("source/"), ImageFolderDataModule(file, target).list_files),
        (table.format("test/"), ImageFolderDataModule(source, target, test=file).list_files),
        ("path,label,confidence,flag\na.png,red,0.5,\n", lambda: read_possibly_typed_labels(file)),
        (config, lambda: resolve_config({}, file)),
    ]

    def check(rng):
        text, read = rng.choice(readers)
        file.write_bytes(mutate(text.encode(), rng, TEXT_TOKENS))
        with suppress(InputError):
            read()
            return True
        return False

    assert 0.05 < np.mean(run_cases(check)) < 0.9
