"""Every command but `dashboard`, in a network namespace with an empty home directory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from blender.runtime import build_scene_command
from datamodules.io.storage import get_cache_directory
from tests.helpers import save_image, write_hub_cache

# The namespace has no route, so the kernel counts each connection attempt and DNS query.
DRIVER = """
import json, sys
from pathlib import Path
from experiments.cli.main import main
from experiments.cli.process_setup import configure_process

def count_attempts():
    names, values = Path("/proc/net/snmp").read_text().splitlines()[:2]
    count = int(dict(zip(names.split(), values.split()))["OutNoRoutes"])
    ipv6 = Path("/proc/net/snmp6")
    counters = dict(map(str.split, ipv6.read_text().splitlines())) if ipv6.exists() else {}
    return count + int(counters.get("Ip6OutNoRoutes", 0))

configure_process()
exec(sys.argv[1])
print(count_attempts())
"""
RUN_COMMANDS = """
for command in json.loads(sys.argv[2]):
    assert main(command.split()) == 0, command
"""
SERVE_PAGE = """
import _thread, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
threading.Timer(0.5, _thread.interrupt_main).start()
assert main(["label", "../output/run"]) in (0, 130)
"""


@pytest.fixture
def run_isolated(tmp_path):
    if subprocess.run(["unshare", "--user", "--net", "true"]).returncode:
        pytest.skip("This kernel allows no unprivileged network namespace.")
    for name in ("home", "temporary", "working"):
        (tmp_path / name).mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / "temporary"),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "RESHIFT_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }

    def run(script, *arguments):
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", DRIVER, script]
        process = subprocess.run(
            [*command, *arguments],
            cwd=tmp_path / "working",
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=600,
        )
        return int(process.stdout.splitlines()[-1])

    return run


def list_stray_files(root, inputs):
    written = {
        path
        for name in ("home", "temporary", "working", "data", "hub")
        for path in (root / name).rglob("*")
    }
    return sorted(written - inputs)


def test_the_counter_sees_a_name_lookup(run_isolated):
    script = "import socket\ntry: socket.getaddrinfo('example.invalid', 80)\nexcept OSError: pass"
    assert run_isolated(script) > 0


def test_no_command_uses_the_network_or_writes_elsewhere(run_isolated, dataset, tmp_path):
    write_hub_cache(tmp_path / "hub", "test_resnet.r160_in1k", "test_vit.r160_in1k")
    rows, columns = np.indices((64, 64))
    for index in range(6):
        is_disc = np.hypot(rows - 30, columns - 15 - 5 * index) < 6
        save_image(dataset / f"frames/{index}.png", 200 - 150 * is_disc)
    for number, view in np.ndindex(20, 72):
        save_image(dataset / f"coil/obj{number + 1}__{view}.png", np.array([[number, view]] * 2))
    common = "--steps=2 --batch-size=6 --precision=32"
    sweep = f"{common} --backbone=test_resnet.r160_in1k --report=false --wandb=disabled --seeds 0"
    commands = [
        f"adapt --source=../data/source --target=../data/target --out=../output/run {common} "
        "--backbone=test_vit.r160_in1k@32 --rounds=1 --fine-tune=true --fine-tune-steps=2 "
        "--fine-tune-backbone=test_resnet.r160_in1k@32",
        f"distill ../output/run --out=../output/small {common} --report=false --wandb=disabled "
        "--backbone=test_vit.r160_in1k@32",
        "export ../output/small --out=../output/small.onnx --precision=int8",
        "predict ../output/run ../data/test --out=../output/run.csv",
        "predict ../output/small.onnx ../data/test --out=../output/onnx.csv",
        "particles ../data/frames --out=../output/particles --run=../output/small.onnx",
        "audit ../output/run",
        "audit ../output/onnx.csv",
        "export-labels ../output/run --format=directories --out=../output/sorted",
        "update ../output/run --out=../output/next --report=false --wandb=disabled",
        "report ../output/run --out=../output/report",
        f"leaderboard --data=.. --out=../output/leaderboard {sweep} --fine-tune=false "
        "--variants round-0",
        f"benchmark coil20 --data=../data/coil --out=../output/coil {sweep} --image-size=32 "
        "--variants round-0",
        "cache",
    ]
    inputs = {path for name in ("data", "hub") for path in (tmp_path / name).rglob("*")}
    assert run_isolated(RUN_COMMANDS + SERVE_PAGE, json.dumps(commands)) == 0
    assert list_stray_files(tmp_path, inputs) == []


@pytest.mark.external
def test_rendering_uses_no_network_and_writes_nowhere_else(run_isolated, real_blender, tmp_path):
    build_scene_command(None, get_cache_directory(), print)  # Installs Blender if it is missing.
    (tmp_path / "cache").mkdir()
    for path in get_cache_directory().glob("bpy-*/"):
        (tmp_path / "cache" / path.name).symlink_to(path)
    commands = [
        "render --out=../output/set --size=32 --train=2 --validation=2 --pool=2 --test=2",
        "record --out=../output/recording --frames=2 --particles=2",
    ]
    assert run_isolated(RUN_COMMANDS, json.dumps(commands)) == 0
    assert list_stray_files(tmp_path, set()) == []
