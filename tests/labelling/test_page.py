"""The page in a real browser, served by a real process."""

import json
import resource

from playwright.sync_api import expect

from datamodules.io.csv_files import read_csv
from experiments.artifacts.queue import read_queue
from tests.labelling.conftest import HOSTILE_NAME


def read_answers(file):
    return {row["path"]: row["label"] for row in read_csv(file)}


def press(page, key, expected_count):
    """Return the path of the image that the key answered."""
    path = page.inner_text("#caption")
    page.keyboard.press(key)
    expect(page.locator("#count")).to_contain_text(f"{expected_count} ")
    return path


def test_keyboard_labelling_undo_new_class_and_adapting_again(run, start_server, open_page):
    page, expected = open_page(start_server(run).url), {}
    first = read_queue(run / "queue.json")[0]
    assert page.inner_text("#caption") == first.path and HOSTILE_NAME in first.path
    assert HOSTILE_NAME in page.locator("#choices span").all_inner_texts()
    page.wait_for_function(
        "() => [...document.querySelectorAll('main img')].every(i => i.naturalWidth)"
    )
    expected[press(page, "Enter", 1)] = first.classes[0]
    second_choice = page.locator("#choices span").nth(1).inner_text()
    expected[press(page, "2", 2)] = second_choice
    undone = press(page, "3", 3)
    press(page, "z", 2)
    assert read_answers(run / "answers.csv") == expected and page.inner_text("#caption") == undone
    page.keyboard.press("s")
    assert page.inner_text("#caption") != undone
    expected[press(page, "u", 3)] = "unknown"
    page.keyboard.type("/ONERR")
    expected[press(page, "Enter", 4)] = HOSTILE_NAME
    page.keyboard.type("ngree")  # Close to "green", but marked as new.
    expected[press(page, "Enter", 5)] = "gree"
    assert read_answers(run / "answers.csv") == expected

    page.keyboard.press("g")
    group_size = page.locator("#grid button").count()
    page.locator("#grid button").last.click()
    press(page, "Enter", 5 + group_size - 1)
    answers = read_answers(run / "answers.csv")
    assert group_size > 2 and len({answers[path] for path in answers.keys() - expected.keys()}) == 1

    page.click("#adapt")
    expect(page.locator("#progress")).to_be_visible()
    expect(page.locator("#messages")).to_contain_text(
        "Labels that the model changed", timeout=120_000
    )
    successor = run.with_name("run-labelled-1")
    assert page.inner_text("#run") == successor.name
    assert page.inner_text("#caption") == read_queue(successor / "queue.json")[0].path
    assert json.loads((successor / "result.json").read_text())["classes"][-2:] == [
        "gree",
        "unknown",
    ]
    assert answers.items() <= read_answers(successor / "labels.csv").items()
    assert open_page(start_server(run).url).inner_text("#run") == successor.name


def test_audit_shows_no_suggestion_and_gives_a_result(run, start_server, open_page):
    page = open_page(start_server(run).url)
    page.click("#audit-tab")
    page.fill("#size", "6")
    page.click("#draw")
    expect(page.locator("#count")).to_have_text("0 of 6 labelled")
    keys = {"red": "1", "blue": "2", "green": "3"}  # Always in the order of the classes.
    assert not page.locator("#choices .default").count()
    page.keyboard.press("Enter")
    for count in range(1, 6):
        press(page, keys[page.inner_text("#caption").split("/")[0]], count)
    page.click("#evaluate")
    expect(page.locator("#messages")).to_contain_text("count as errors: 1")
    result = json.loads((run / "audit.json").read_text())
    assert (result["sample_count"], result["skipped_count"]) == (6, 1) and result["accuracy"] >= 0.5
    assert not read_answers(run / "answers.csv")


def test_no_acknowledged_answer_is_lost(run, start_server, open_page):
    server = start_server(run)
    page, second_tab = open_page(server.url), open_page(server.url)
    expected = {press(page, "u", 1): "unknown"}
    second_tab.keyboard.press("Enter")  # For the same image.
    expect(second_tab.locator("#error")).to_contain_text("elsewhere")
    second_tab.keyboard.press("s")
    expected[press(second_tab, "u", 2)] = "unknown"

    server.limit_file_size(20)
    path = page.inner_text("#caption")
    page.keyboard.press("u")
    expect(page.locator("#error")).to_contain_text("Not saved")
    assert page.inner_text("#caption") == path and read_answers(run / "answers.csv") == expected
    server.limit_file_size(resource.RLIM_INFINITY)
    expected[press(page, "u", 2)] = "unknown"

    server.process.kill()
    server.process.wait()
    page.keyboard.press("s")
    page.keyboard.press("u")
    expect(page.locator("#error")).to_contain_text("Not saved")
    assert read_answers(run / "answers.csv") == expected
    assert open_page(start_server(run).url).inner_text("#count") == "3 labelled"
