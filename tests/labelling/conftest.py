import re
import resource
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from experiments import RESHIFT_COMMAND
from tests.cli import TINY_AUTO, run_adapt
from tests.helpers import create_dataset

HOSTILE_NAME = "=<img src=x onerror=alert(1)>'\"&é"
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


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


class Server:
    def __init__(self, run):
        command = [*RESHIFT_COMMAND, "label", str(run)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        matches = (re.search(r"http://\S+", line) for line in self.process.stdout)
        self.url = next(filter(None, matches))[0]

    def limit_file_size(self, byte_count):
        """Writes then fail, as on a full disk."""
        resource.prlimit(
            self.process.pid, resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY)
        )


@pytest.fixture
def start_server():
    servers = []
    yield lambda run: servers.append(Server(run)) or servers[-1]
    for server in servers:
        server.process.terminate()
        server.process.wait()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )


@pytest.fixture
def open_page(browser):
    """The test fails on a script error, a dialog, or a request to another server."""
    context, faults = browser.new_context(), []

    def open_url(url):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith(url) or faults.append(request.url)
        )
        page.goto(url)
        page.wait_for_selector("#image[src]")
        return page

    yield open_url
    context.close()
    assert not faults
