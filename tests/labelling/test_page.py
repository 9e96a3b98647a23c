"""The queue, the gallery and the classes in a real browser, served by a real process."""

import json
import resource
import shutil

from playwright.sync_api import expect

from experiments.artifacts.queue import read_queue
from experiments.artifacts.run_directory import RunDirectory
from tests.labelling.actions import press, read_answers, start_audit, wait_until_saved
from tests.labelling.conftest import HOSTILE_NAME, TIMEOUT_SECONDS


def test_keyboard_labelling_undo_redo_and_the_grid(run, start_server, open_page):
    server = start_server(run)
    page, expected = open_page(server.url), {}
    first = read_queue(run / "queue.json")[0]
    assert page.inner_text("#caption") == first.path and HOSTILE_NAME in first.path
    page.wait_for_function(
        "() => [...document.querySelectorAll('#work img')].every(i => i.naturalWidth)"
    )
    expected[press(page, "Enter")] = first.classes[0]
    second_choice = page.locator("#choices span").nth(1).inner_text()
    expected[press(page, "2")] = second_choice
    undone = press(page, "u")
    press(page, "z")
    assert read_answers(run / "answers.csv") == expected and page.inner_text("#caption") == undone
    press(page, "s")
    page.keyboard.type("/NERR")  # Inside a word, so Enter alone does not take it.
    assert press(page, "Enter") == page.inner_text("#caption") != undone
    page.keyboard.press("ArrowDown")
    expected[press(page, "Enter")] = HOSTILE_NAME
    assert read_answers(run / "answers.csv") == expected

    page.keyboard.press("g")
    expect(page.locator("#grid button")).to_have_count(12)
    page.locator("#grid button").last.click()
    press(page, "Enter")
    assert len(read_answers(run / "answers.csv")) == 3 + 11
    server.stop()
    page = open_page(start_server(run).url)
    press(page, "z")
    assert read_answers(run / "answers.csv") == expected
    press(page, "y")
    expect(page.locator("#count")).to_have_text("14 labelled")


def test_input_applies_in_order_to_the_image_on_screen_under_latency(run, start_server, open_page):
    page = open_page(start_server(run).url, latency_ms=250)
    paths = [entry.path for entry in read_queue(run / "queue.json")]
    page.locator("#choices button", has_text="blue").dblclick()
    page.keyboard.type("u/blu\n/GREEN\nzu")
    wait_until_saved(page)
    labels = ["blue", "unknown", "blue", "unknown"]
    assert read_answers(run / "answers.csv") == dict(zip(paths, labels, strict=False))
    page.set_viewport_size({"width": 800, "height": 420})
    page.locator("#choices button").last.click()
    expect(page.locator("#choices .default")).to_be_in_viewport()


def test_classes_are_checked_for_typing_errors_renamed_merged_and_removed(
    run, start_server, open_page
):
    page, file = open_page(start_server(run).url), run / "answers.csv"
    for name, button in (("gren", "Use green"), ("gree", "Create gree")):
        page.keyboard.type(f"n{name}\n")
        page.get_by_role("button", name=button).click()
        expect(page.locator("#search")).to_have_value("")
    page.keyboard.type("n10\nn10.0\n")
    expect(page.locator("#count")).to_have_text("4 labelled")
    page.click("#classes-tab")
    expect(page.locator("#class-rows th")).to_have_text(
        [HOSTILE_NAME, "blue", "green", "10", "10.0", "gree", "unknown"]
    )

    def rename(name, new_name):
        page.get_by_role("button", name=f"Rename or merge {name}", exact=True).click()
        page.fill("#question-input", new_name)
        page.keyboard.press("Enter")

    rename("gree", "Green")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.locator("#history")).to_contain_text("Merged gree into green")
    rename("green", "lime")
    page.get_by_role("button", name="Remove 10.0").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator("#class-rows th")).to_have_text(
        [HOSTILE_NAME, "blue", "lime", "10", "unknown"]
    )
    assert sorted(read_answers(file).values()) == ["10", "lime", "lime"]
    page.locator("#classes-view [data-revert=undo]").click()
    expect(page.locator("#count")).to_have_text("4 labelled")


def test_gallery_filters_relabels_and_explains(run, start_server, open_page):
    page = open_page(start_server(run).url + "#review")
    expect(page.locator("#gallery li")).to_have_count(60)
    page.select_option("#filters [name=label]", "blue")
    expect(page.locator("#gallery li")).to_have_count(20)
    page.locator("#gallery input").nth(1).click()
    page.locator("#gallery input").nth(3).click(modifiers=["Shift"])
    page.select_option("#relabel-class", "green")
    page.dblclick("#relabel")
    expect(page.locator("#gallery li")).to_have_count(17)
    assert list(read_answers(run / "answers.csv").values()) == ["green"] * 3
    page.go_back()
    expect(page.locator("#gallery li")).to_have_count(60)
    page.select_option("#filters [name=filter]", "answered")
    expect(page.locator("#gallery li")).to_have_count(3)
    page.reload()
    page.locator("#gallery button").first.click()
    expect(page.locator("#top-classes li").first).to_contain_text("blue")
    expect(page.locator("#neighbours")).to_contain_text("blue (source)")
    expect(page.locator("#image-history")).to_contain_text("you answered green")
    page.select_option("#details-class", "blue")
    page.click("#details-form button")
    expect(page.locator("#gallery")).to_contain_text("blue")
    assert sorted(read_answers(run / "answers.csv").values()) == ["blue", "green", "green"]
    for tab in ("label", "review", "classes", "audit"):
        page.set_viewport_size({"width": 600, "height": 900})
        page.click(f"#{tab}-tab")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.click("#label-tab")
    expect(page.locator("#viewer")).to_be_visible()
    assert page.locator("#viewer").bounding_box()["height"] > 300


def test_adapting_again_changes_nothing_on_screen_and_loses_nothing(run, start_server, open_page):
    server = start_server(run)
    page, successor = open_page(server.url), run.with_name("run-labelled-1")
    kept, withdrawn = press(page, "Enter"), press(page, "Enter")
    rename = {"id": "a", "label": "blue", "new_label": "navy"}
    assert page.request.post(f"{server.url}rename", data=rename).ok
    start_audit(page, 0.95)
    press(page, "1")
    page.click("#label-tab")
    page.click("#adapt")
    expect(page.locator("#question")).to_contain_text("audit is unfinished")
    page.keyboard.press("Enter")
    expect(page.locator("#progress")).to_be_visible()
    server.stop()  # This interrupts the new run.

    server = start_server(run)
    page = open_page(server.url + "#label")
    expect(page.locator("#job")).to_contain_text("did not finish")
    page.click("#adapt")
    page.get_by_role("dialog").get_by_role("button", name="Adapt again").click()
    expect(page.locator("#progress")).to_be_visible()
    assert page.request.post(
        f"{server.url}answers",
        data={
            "previous": {
                sorted(read_answers(run / "labels.csv")).index(withdrawn): read_answers(
                    run / "answers.csv"
                )[withdrawn]
            }
        },
    ).ok
    path = page.inner_text("#caption")
    page.keyboard.type("/na")
    expect(page.locator("#show-latest")).to_be_visible(timeout=1000 * TIMEOUT_SECONDS)
    page.keyboard.type("vy")
    assert (press(page, "Enter"), page.inner_text("#run")) == (path, "run")
    assert read_answers(run / "answers.csv").keys() == {kept, path}
    assert "navy" in json.loads((successor / "result.json").read_text())["classes"]

    server.stop()
    with (run / "answers.csv").open("a") as file:  # The one store, edited by hand.
        file.write(f"{successor.parent / 'other.png'},green\n")
    (successor.parent / "other.png").touch()
    page = open_page(start_server(run).url)
    assert (page.inner_text("#run"), page.inner_text("#count")) == (successor.name, "3 labelled")
    assert page.inner_text("#caption") == withdrawn and "withdrew" in page.inner_text("#note")
    expect(page.locator("#description")).to_contain_text("Labels that the model changed")
    page.select_option("#run-choice", label="run (audit open)")
    expect(page.locator("#run")).to_have_text("run")
    page.click("#audit-tab")
    expect(page.locator("#count")).to_have_text("1 audited")


def test_no_acknowledged_answer_is_lost(run, start_server, open_page):
    server = start_server(run)
    page, second_tab = open_page(server.url), open_page(server.url)
    expected = {press(page, "u"): "unknown"}
    press(second_tab, "Enter")  # For the same image.
    expect(second_tab.locator("#error")).to_contain_text("elsewhere")

    server.limit_file_size(20)
    path = press(page, "u")
    expect(page.locator("#error")).to_contain_text("Not saved")
    assert page.inner_text("#caption") == path and read_answers(run / "answers.csv") == expected
    server.limit_file_size(resource.RLIM_INFINITY)
    page.wait_for_timeout(800)
    expected[press(page, "u")] = "unknown"
    page.wait_for_function("() => document.getElementById('image').naturalWidth")

    server.process.kill()
    server.process.wait()
    press(page, "u")
    expect(page.locator("#error")).to_contain_text("Start reshift label again")
    assert read_answers(run / "answers.csv") == expected


def test_moved_images_are_followed_and_a_replaced_one_cannot_be_labelled(
    run, start_server, open_page
):
    config = RunDirectory(run).read_config()
    target = shutil.copytree(config.target, run.with_name("moved"))
    page = open_page(start_server(run, f"--target={target}").url)
    press(page, "s")
    last = read_queue(run / "queue.json")[10].path
    shutil.copy(next(config.source.glob("*/*")), target / last)
    while page.inner_text("#caption") != last:
        press(page, "s")
    expect(page.locator("#image")).to_have_attribute(
        "alt", "The file is missing, or has changed since the run."
    )
    press(page, "u")
    assert read_answers(run / "answers.csv") == {}
