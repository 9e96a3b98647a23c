"""The audit in a real browser."""

import json

from playwright.sync_api import expect

from datamodules.io.csv_files import read_csv
from tests.labelling.actions import answer_audit, read_answers, start_audit, wait_until_saved


def read_audit_files(run):
    return {file.name: file.read_bytes() for file in run.glob("audit*")} | {
        "certified": (run / "certified.csv").read_bytes()
    }


def test_audit_ends_by_itself_and_viewing_it_changes_nothing(run, start_server, open_page):
    url = start_server(run).url
    page = open_page(url)
    start_audit(page, 0.8)
    assert not page.locator("#choices .default").count()
    first_progress = page.inner_text("#audit-progress")
    answer_audit(page, max_count=4)
    assert page.inner_text("#audit-progress") != first_progress
    assert not (run / "audit.json").exists() and not (run / "certified.csv").exists()

    next_path = page.inner_text("#caption")
    page = open_page(url)  # It opens on the audit, and hides the audit's images elsewhere.
    assert page.inner_text("#caption") == next_path and page.input_value("#precision") == "0.8"
    assert next_path not in json.dumps(
        page.request.get(f"{url}gallery").json(), ensure_ascii=False
    ).replace('\\"', '"')
    assert 4 + answer_audit(page) < 30
    expect(page.locator("#guarantee")).to_contain_text("With 95% confidence, at least 80% of the")
    files = read_audit_files(run)
    page.reload()
    expect(page.locator("#guarantee")).to_contain_text("at least 80% of the")
    assert page.input_value("#precision") == "0.8" and read_audit_files(run) == files
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.path().read_bytes() == files["certified"]
    assert not read_answers(run / "answers.csv")

    rows = read_csv(run / "certified.csv")
    page.fill("#precision", "0.99")  # A stricter goal draws more images, and keeps the certificate.
    page.press("#precision", "Enter")
    expect(page.locator("#audit-progress")).to_contain_text("the goal is 99%")
    assert read_csv(run / "certificates/all-80.csv") == rows
    assert json.loads((run / "audit.json").read_text())["accuracy"] == 1


def test_a_corrected_answer_updates_the_result(run, start_server, open_page):
    page = open_page(start_server(run).url)
    start_audit(page, 0.8)
    answer_audit(page)
    certified_count = len(read_csv(run / "certified.csv"))
    page.click("#audit-answers")
    page.locator("#gallery input").last.click()
    assert "confidence" not in page.inner_text("#gallery")
    page.select_option("#relabel-class", "unknown")
    page.click("#relabel")
    wait_until_saved(page)
    assert len(read_csv(run / "certified.csv")) < certified_count
    assert json.loads((run / "audit.json").read_text())["accuracy"] < 1


def test_a_double_click_is_one_answer_and_a_flagged_image_may_be_named(
    run, start_server, open_page
):
    text = (run / "labels.csv").read_text("utf-8-sig")
    (run / "labels.csv").write_text(text.replace(",\n", ",stranger\n"), "utf-8-sig")
    page = open_page(start_server(run).url, latency_ms=250)
    page.click("#audit-tab")
    page.click("#start-audit")
    expect(page.locator("#audit-headline")).to_have_text("Not certifiable")  # All are flagged.
    page.click("#continue-audit")
    page.locator("#choices button", has_text="unknown").dblclick()
    wait_until_saved(page)
    assert list(read_answers(run / "audit.csv").values()) == ["unknown"]
    page.keyboard.type("nstapler\n")
    expect(page.locator("#count")).to_have_text("2 audited")
    assert json.loads((run / "audit.json").read_text())["accuracy"] == 1
