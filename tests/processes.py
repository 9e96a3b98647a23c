"""Real processes, forked from a server that has done the slow imports."""

import importlib
import multiprocessing
import os
import resource
import runpy
import signal
import socket
import sys

import huggingface_hub.constants
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.utilities import rank_zero_only

from tests.cli import run_with_callbacks

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["tests.preload"])
TIMEOUT_SECONDS = 120


class CliProcess:
    """`injected_signal` is an epoch, and a signal that the process sends itself in that epoch."""

    def __init__(self, arguments, injected_signal=None, max_file_bytes=None, stderr_file=None):
        self.receiver, sender = SERVER.Pipe(duplex=False)
        options = injected_signal, max_file_bytes, stderr_file
        self.process = SERVER.Process(
            target=_run_cli, args=(arguments, dict(os.environ), sender, *options)
        )
        self.process.start()
        self.pid = self.process.pid
        sender.close()
        assert self.receiver.poll(TIMEOUT_SECONDS) and self.receiver.recv() == "ready"

    def wait(self, timeout=TIMEOUT_SECONDS):
        self.process.join(timeout)
        return self.process.exitcode

    def wait_for_step(self, step):
        """Return the steps that the process has started, up to `step`."""
        steps = []
        while step not in steps:
            assert self.receiver.poll(TIMEOUT_SECONDS)
            steps.append(self.receiver.recv())
        return steps

    def read_steps(self):
        """Return the steps that the exited process started."""
        steps = []
        while True:
            try:
                steps.append(self.receiver.recv())
            except EOFError:
                return steps


def _run_cli(arguments, environment, sender, injected_signal, max_file_bytes, stderr_file):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
    if stderr_file:
        sys.stderr = stderr_file.open("w", buffering=1)
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    def observe_step(trainer, *_):
        sender.send(trainer.global_step)
        if injected_signal and trainer.current_epoch == injected_signal[0]:
            os.kill(os.getpid(), injected_signal[1])

    sender.send("ready")
    sys.exit(run_with_callbacks(arguments, LambdaCallback(on_train_batch_start=observe_step)))


def interrupt_run(arguments, epoch, signal_number):
    process = CliProcess(arguments, (epoch, signal_number))
    assert process.wait() in (-signal_number, 128 + signal_number)
    return process.read_steps()


class ScriptProcess:
    """Like `python script arguments`, in the script's directory."""

    def __init__(self, script, *arguments, variables=None):
        self._receiver, sender = SERVER.Pipe(duplex=False)
        argv = [str(script), *map(str, arguments)]
        environment = {**os.environ, **(variables or {})}
        self._process = SERVER.Process(target=_run_script, args=(argv, environment, sender))
        self._process.start()
        sender.close()

    def wait(self):
        """Return the exit status and the output, once the process and its children have exited."""
        chunks = []
        while not chunks or chunks[-1]:
            assert self._receiver.poll(TIMEOUT_SECONDS), b"".join(chunks)
            chunks.append(os.read(self._receiver.fileno(), 2**16))
        self._process.join(TIMEOUT_SECONDS)
        return self._process.exitcode, b"".join(chunks).decode()

    def require_success(self):
        status, output = self.wait()
        assert status == 0, output
        return output


def _run_script(argv, environment, sender):
    os.environ.update(environment)
    # Both libraries read the environment when they are imported.
    importlib.reload(huggingface_hub.constants)
    rank_zero_only.rank = int(os.environ.get("RANK", 0))
    for descriptor in (1, 2):
        os.dup2(sender.fileno(), descriptor)
    os.chdir(os.path.dirname(argv[0]))  # noqa: PTH120
    sys.argv = argv
    runpy.run_path(argv[0], run_name="__main__")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_two_ranks(script, *arguments):
    """Start both ranks, with the variables that torchrun sets."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_port()), "GROUP_RANK": "0"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "test"}
    processes = [
        ScriptProcess(script, *arguments, variables=shared | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    return "".join(process.require_success() for process in processes)
