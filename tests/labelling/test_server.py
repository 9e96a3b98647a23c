import pytest

from experiments.artifacts.run_directory import RunDirectory
from experiments.labelling.server import PageApi, create_app


@pytest.fixture
def client(run):
    return create_app(PageApi(RunDirectory(run)), "token").test_client()


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/token/image/large/0", {}, 200),
        ("/token/state/label", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("/", {}, 403),
        ("/image/large/0", {}, 403),
        ("/tokens/state/label", {}, 403),
        ("/token/state/label", {"Host": "example.test"}, 400),
        ("/token/state/label", {"Origin": "http://localhost:1"}, 403),
        ("/token/image/large/60", {}, 404),
        ("/token/example/small/3/0", {}, 404),
        ("/token/../server.py", {}, 404),
        ("/token/%2e%2e/server.py", {}, 404),
        ("/token/labels.csv", {}, 404),
    ],
)
def test_only_the_page_and_the_runs_images_are_served(client, path, headers, status):
    assert client.get(path, headers=headers).status_code == status


def test_invalid_submissions_store_nothing(client, run):
    valid = {"index": 0, "label": "blue", "previous": ""}
    for changes, status in (
        ({"answers": [valid, valid | {"index": 60}]}, 400),
        ({"answers": [valid | {"label": "a\nb"}]}, 400),
        ({"answers": [valid], "mode": "audit"}, 400),
        ({"answers": [valid], "run": "other"}, 409),
    ):
        assert client.post("/token/answers", json={"run": "run"} | changes).status_code == status
    assert client.post("/token/adapt", json={"run": "run"}).status_code == 400
    assert (run / "answers.csv").read_text() == "path,label\n"
    assert client.post(
        "/token/answers", json={"run": "run", "answers": [valid | {"label": " BLUE"}]}
    ).json == {"labels": ["blue"]}
