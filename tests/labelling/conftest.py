import re
import resource
import shutil
import subprocess
import threading

import pytest
from playwright.sync_api import sync_playwright

from experiments import RESHIFT_COMMAND
from experiments.artifacts.run_directory import RunDirectory
from experiments.labelling.api import PageApi
from experiments.labelling.server import create_app
from tests.cli import TINY_AUTO, run_adapt
from tests.helpers import create_dataset

HOSTILE_NAME = "=<img src=x onerror=alert(1)>'\"&é"
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
TIMEOUT_SECONDS = 120
# Delays every POST request, as a slow tunnel would.
LATENCY_SCRIPT = """
const originalFetch = fetch;
window.fetch = async (path, options) => {
  if (options?.method === "POST") await new Promise((resolve) => setTimeout(resolve, %d));
  return originalFetch(path, options);
};
"""


@pytest.fixture(scope="session")
def original_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("labelling")
    data = create_dataset(root / "data")
    (data / "source/red").rename(data / "source" / HOSTILE_NAME)
    for index, path in enumerate(sorted(data.glob("target/*/*"))):
        path.rename(path.with_name(f"{HOSTILE_NAME}{index}.png"))
    (data / "test/red").rename(data / "test" / HOSTILE_NAME)
    assert run_adapt(data, root / "run", method=TINY_AUTO) == 0
    return root / "run"


@pytest.fixture
def run(original_run, tmp_path):
    return shutil.copytree(original_run, tmp_path / "run")


@pytest.fixture
def client(run):
    return create_app(PageApi(RunDirectory(run)), "token").test_client()


class Server:
    def __init__(self, run, *options):
        command = [*RESHIFT_COMMAND, "label", str(run), *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        (timer := threading.Timer(TIMEOUT_SECONDS, self.process.kill)).start()
        matches = (re.search(r"http://\S+", line) for line in self.process.stdout)
        try:
            self.url = next(filter(None, matches))[0]
        finally:
            timer.cancel()

    def limit_file_size(self, byte_count):
        """Writes then fail, as on a full disk."""
        resource.prlimit(
            self.process.pid, resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY)
        )

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def start_server():
    servers = []
    yield lambda *arguments: servers.append(Server(*arguments)) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )


@pytest.fixture
def open_page(browser):
    """The test fails on a script error, a native dialog, or a request to another server."""
    context, faults = browser.new_context(), []

    def open_url(url, latency_ms=0):
        page, prefixes = context.new_page(), (url.partition("#")[0], "blob:")
        page.add_init_script(LATENCY_SCRIPT % latency_ms)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(prefixes) or faults.append(r.url))
        page.goto(url)
        page.wait_for_selector("#count:not(:empty), #gallery-status:not(:empty)")
        return page

    yield open_url
    context.close()
    assert not faults
