"""What a user does in the page."""

from playwright.sync_api import expect

from datamodules.io.csv_files import read_csv

AUDIT_KEYS = {"red": "1", "blue": "2", "green": "3"}  # In the order of the classes.


def read_answers(file):
    return {row["path"]: row["label"] for row in read_csv(file) if row["label"]}


def wait_until_saved(page):
    expect(page.locator("#saving")).to_be_hidden()


def press(page, key):
    """Return the path of the image that was on screen."""
    path = page.inner_text("#caption")
    page.keyboard.press(key)
    wait_until_saved(page)
    return path


def start_audit(page, precision):
    page.click("#audit-tab")
    expect(page.locator("#precision")).to_have_value("0.95")
    page.fill("#precision", str(precision))
    page.press("#precision", "Enter")
    expect(page.locator("#work")).to_be_visible()


def answer_audit(page, max_count=60):
    """Answer correctly until the audit ends, and return the number of answers."""
    for count in range(max_count):
        if page.is_visible("#audit-result"):
            return count
        press(page, AUDIT_KEYS[page.inner_text("#caption").split("/")[0]])
    return max_count
