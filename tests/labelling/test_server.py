import shutil
import socket
from pathlib import Path
from urllib.parse import urlparse

import pytest

from experiments.artifacts.relocation import relocate_inputs
from experiments.artifacts.run_directory import RunDirectory
from experiments.labelling.api import PageApi
from experiments.labelling.server import create_app
from tests.labelling.actions import read_answers


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/token/image/large/0/0", {}, 200),
        ("/token/queue", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("/", {}, 403),
        ("/image/large/0/0", {}, 403),
        ("/tokens/queue", {}, 403),
        ("/token/queue", {"Host": "example.test"}, 400),
        ("/token/queue", {"Origin": "http://localhost:1"}, 403),
        ("/token/image/large/0/60", {}, 404),
        ("/token/example/small/24", {}, 404),
        ("/token/../server.py", {}, 404),
        ("/token/%2e%2e/server.py", {}, 404),
        ("/token/labels.csv", {}, 404),
    ],
)
def test_only_the_page_and_the_runs_images_are_served(client, path, headers, status):
    assert client.get(path, headers=headers).status_code == status


def test_invalid_submissions_store_nothing(client, run):
    valid = {"label": "blue", "previous": {0: ""}}
    for changes, status in (
        ({"previous": {0: "", 60: ""}}, 400),
        ({"label": "a\nb"}, 400),
        ({"label": "?", "is_new": True}, 400),
        ({"label": "violet"}, 409),
        ({"mode": "audit"}, 400),
        ({"run": 1}, 400),
    ):
        response = client.post("/token/answers", json=valid | changes)
        assert response.status_code == status and "pydantic" not in response.text
    assert client.post("/token/adapt", json={}).status_code == 400
    assert (run / "answers.csv").read_text() == "path,label\n"
    client.post("/token/answers", json=valid | {"label": " BLUE", "is_new": True})
    assert list(read_answers(run / "answers.csv").values()) == ["blue"]


def test_an_incomplete_history_line_is_ignored(client, run):
    for index in range(2):
        client.post("/token/answers", json={"label": "blue", "previous": {index: ""}})
        with (run / "answer-history.jsonl").open("a") as file:
            file.write('\n{"format": 1, "ti')
    assert [client.post("/token/undo", json={}).status_code for _ in range(3)] == [200, 200, 400]
    assert read_answers(run / "answers.csv") == {}


def test_scripts_have_their_type_whatever_the_system_says(client, monkeypatch):
    monkeypatch.setattr("mimetypes.guess_type", lambda *_: ("text/plain", None))
    assert client.get("/token/page.js").mimetype == "text/javascript"


def test_a_large_body_is_refused_before_it_is_sent(run, start_server):
    with socket.create_connection(
        ("127.0.0.1", urlparse(start_server(run).url).port), 10
    ) as stream:
        stream.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000000\r\n\r\n")
        assert b" 413 " in stream.recv(100)


def test_a_run_of_the_last_release_opens_with_its_answers_and_audit(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format2.tar.xz", tmp_path)
    run = RunDirectory(tmp_path / "auto/finished")
    relocate_inputs(run, {key: tmp_path / "data" / key for key in ("source", "target")})
    client = create_app(PageApi(run), "token").test_client()
    queue = client.get("/token/queue").json
    assert queue["answerCount"] == 3 and "lime" in [entry["name"] for entry in queue["classes"]]
    assert len(client.get("/token/similar?index=5").json["items"]) > 1
    assert client.get("/token/details?index=5").json["topClasses"]
    assert client.get("/token/queue?mode=audit").json["summary"]["certifiedCount"] > 0
    client.post("/token/answers", json={"label": "red", "previous": {5: ""}})
    assert "pale" in run.answers_file.read_text()
