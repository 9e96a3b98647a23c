import hashlib
import random
import re
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from datamodules.errors import InputError
from datamodules.io import split_lists
from datamodules.io.downloads import Download, download_file
from datamodules.ssda import DomainNetDataModule, Office31DataModule, OfficeHomeDataModule
from tests.helpers import create_ssda_dataset


@pytest.fixture
def server():
    """Serves `files` on this machine. A name in `cut` loses its second half."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            if self.path not in served.files:
                return self.send_error(404)
            body = served.files[self.path]
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if served.ranges else 0
            body = body[start:]
            served.sent = len(body)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path in served.cut else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.cut, served.requests, served.ranges = {}, set(), [], True
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture(autouse=True)
def no_real_hosts(server, monkeypatch):
    monkeypatch.setattr(split_lists, "URL", server.url)
    for module in (OfficeHomeDataModule, DomainNetDataModule):
        monkeypatch.setattr(module, "downloads", {})


def serve_file(server, name, body):
    server.files[f"/{name}"] = body
    return Download(name, f"{server.url}/{name}", f"md5:{hashlib.md5(body).hexdigest()}")


def test_failed_download_gives_manual_instructions_and_leaves_no_file(server, tmp_path):
    download = serve_file(server, "a.zip", bytes(range(256)) * 9000)
    server.cut.add("/a.zip")
    for attempt, cause in (
        (download, "failed"),
        (download._replace(url=f"{server.url}/dead"), "failed"),
        (
            serve_file(server, "b.zip", b"x")._replace(name="a.zip", checksum="md5:00"),
            "wrong checksum",
        ),
    ):
        with pytest.raises(
            InputError, match=f"{cause}.*Download a.zip .* save it as {tmp_path}/a.zip"
        ):
            download_file(attempt, tmp_path)
        assert not (tmp_path / "a.zip").exists()
    server.cut.clear()
    assert download_file(download, tmp_path).read_bytes() == server.files["/a.zip"]


@pytest.mark.parametrize("ranges", [True, False])
def test_truncated_download_resumes_if_the_server_supports_ranges(server, tmp_path, ranges):
    body = random.Random(0).randbytes(3 * 2**20)
    download, server.ranges = serve_file(server, "a.zip", body), ranges
    server.cut.add("/a.zip")
    with pytest.raises(InputError):
        download_file(download, tmp_path)
    server.cut.clear()
    assert download_file(download, tmp_path).read_bytes() == body
    assert (server.sent < len(body)) == ranges


def test_a_quota_page_does_not_replace_the_partial_file(server, tmp_path):
    body = random.Random(0).randbytes(3 * 2**20)
    download = serve_file(server, "a.zip", body)
    for response, ranges, cut in (body, True, {"/a.zip"}), (b"Quota exceeded", False, set()):
        server.files["/a.zip"], server.ranges, server.cut = response, ranges, cut
        with pytest.raises(InputError):
            download_file(download, tmp_path)
    server.files["/a.zip"], server.ranges = body, True
    assert download_file(download, tmp_path).read_bytes() == body
    assert server.sent < len(body)


def test_tar_extraction_needs_no_filter_argument(tmp_path, monkeypatch):
    """Before Python 3.11.4, neither function accepts `filter`."""
    images, lists = create_ssda_dataset(tmp_path, "office", {"dslr": "dslr", "amazon": "amazon"})
    archive = shutil.make_archive(str(images), "gztar", images)
    unpack, extract = shutil.unpack_archive, tarfile.TarFile.extractall
    monkeypatch.setattr(shutil, "unpack_archive", lambda *arguments: unpack(*arguments))
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda *arguments: extract(*arguments))
    assert len(Office31DataModule(Path(archive), "D-A", 3, lists).list_files().pool.labels) == 12


def test_list_ids_that_contradict_the_directories_are_rejected(tmp_path):
    images, lists = create_ssda_dataset(tmp_path, "office", {"dslr": "dslr", "amazon": "amazon"})
    file = lists / "office/unlabeled_target_images_amazon_3.txt"
    file.write_text(re.sub(r"(?m)\d$", lambda m: str((int(m[0]) + 1) % 3), file.read_text()))
    with pytest.raises(InputError, match=r"gives red/3\.jpg the id of 'blue'"):
        Office31DataModule(images, "D-A", 3, lists).list_files()


def test_existing_file_is_verified_and_never_replaced(server, tmp_path):
    download = serve_file(server, "a.zip", b"whole")
    (tmp_path / "a.zip").write_bytes(b"who")
    with pytest.raises(InputError, match="wrong checksum"):
        download_file(download, tmp_path)
    assert (tmp_path / "a.zip").read_bytes() == b"who"
    (tmp_path / "a.zip").write_bytes(b"whole")
    assert download_file(download, tmp_path) == tmp_path / "a.zip"
    assert not server.requests


def test_a_downloaded_list_must_be_the_published_one(server):
    server.files["/office/labeled_source_images_dslr.txt"] = b"dslr/images/mug/1.jpg 0\n"
    with pytest.raises(InputError, match="wrong checksum"):
        split_lists.find_split_list("office", "labeled_source_images_dslr.txt", None)


@pytest.mark.parametrize("real", ["Real", "Real World", "RealWorld", "Real_World"])
def test_office_home_under_each_spelling(tmp_path, real):
    images, lists = create_ssda_dataset(
        tmp_path, "office_home", {"Art": "x/Art", "Real": f"x/{real}"}
    )
    data = OfficeHomeDataModule(images, "A-R", 1, lists)
    data.setup()
    true_labels = data.pop_evaluation_labels()
    assert data.splits.classes == ["red", "blue", "green"]
    assert [len(images.names) for images in data.splits.images.values()] == [21, 18, 3, 6, 18]
    names = data.splits.images["test"].names
    assert [data.splits.classes[label] for label in true_labels.test] == [
        n.split("/")[0] for n in names
    ]

    (images / "x/Art/red/3.jpg").write_bytes(b"")
    with pytest.raises(InputError, match=r"3\.jpg cannot be read"):
        OfficeHomeDataModule(images, "A-R", 1, lists).setup()
    (images / f"x/{real}/blue/5.jpg").unlink()
    with pytest.raises(InputError, match=r"missing: .*blue/5\.jpg"):
        data.list_files()


def test_domainnet_downloads_only_the_tasks_domains_and_only_once(server, tmp_path):
    domains = ("real", "clipart", "sketch")
    images, lists = create_ssda_dataset(tmp_path, "multi", dict(zip(domains, domains, strict=True)))
    for domain in domains:
        archive = Path(shutil.make_archive(str(tmp_path / domain), "zip", images, domain))
        DomainNetDataModule.downloads[domain] = serve_file(
            server, archive.name, archive.read_bytes()
        )
    for _ in range(2):
        index = DomainNetDataModule(tmp_path / "new", "R-C", 3, lists).list_files()
        assert (len(index.source.labels), len(index.given.labels)) == (21, 9)
    assert server.requests == ["/real.zip", "/clipart.zip"]


def test_office31_from_local_archives_or_not_at_all(tmp_path):
    dataset = create_ssda_dataset(tmp_path, "office", {"dslr": "dslr", "amazon": "amazon"})
    images, lists = (Path(shutil.make_archive(str(f), "gztar", f)) for f in dataset)
    assert len(Office31DataModule(images, "D-A", 3, lists).list_files().pool.labels) == 12
    images.write_bytes(images.read_bytes()[:2000])
    with pytest.raises(InputError, match="not a complete zip or tar"):
        Office31DataModule(images, "D-A", 3, lists).list_files()
    with pytest.raises(InputError, match="no directory named dslr"):
        Office31DataModule(tmp_path / "none", "D-A", 3, lists).list_files()
