"""Run the command line in a real process, forked from a server that has done the slow imports."""

import multiprocessing
import os
import resource
import signal
import sys

from pytorch_lightning.callbacks import LambdaCallback

from tests.cli import run_with_callbacks

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["tests.processes"])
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
