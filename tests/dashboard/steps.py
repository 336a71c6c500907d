"""What a user does on a page."""

import json
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import Error, expect

from restrap.kinds.catalog import KINDS
from tests.support.processes import wait_for


def field(page, label):
    return page.get_by_label(label, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def ask(page, question):
    field(page, "What do you want to know?").select_option(label=question)


def more_options(page):
    page.locator("#spec-fields > div > details > summary").click()


def choose_files(page, texts):
    """Chooses `{name: text}` on the home page, and waits until they are read or refused."""
    expect(page.locator("#examples button")).to_have_count(len(KINDS))
    files = [{"name": n, "mimeType": "text/csv", "buffer": t.encode()} for n, t in texts.items()]
    page.get_by_label("Drop files").set_input_files(files)
    expect(page.locator("#reading")).to_be_visible()


def expect_rows(page, cells):
    expect(page.get_by_role("region", name="Rows", exact=True).locator("td")).to_have_text(cells)


def shown_spec(page):
    press(page, "JSON")
    return json.loads(field(page, "Spec as JSON").input_value())


def job_of(page, api):
    expect(page.locator(".sentence")).to_be_visible()
    return api.job(page.url.rpartition("/")[2])


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return Path(download.value.path()).read_text(encoding="utf-8")


def expect_drawn(page, chart):
    """A chart is drawn only near the view, and those above can push it away as they arrive."""
    figure = page.locator(f'[data-chart="{chart}"]')
    drawn = "it => (it.scrollIntoView(), it.querySelector('img')?.naturalWidth >= 240)"
    wait_for(lambda: figure.evaluate(drawn), what=f"the chart {chart}", pause=0.1)


def go_back(page, until):
    """Playwright's own `go_back` waits for a load, which a page from the cache never has."""

    def arrived():
        with suppress(Error):
            return page.evaluate(f"Boolean({until})")

    page.evaluate("setTimeout(() => history.back())")
    wait_for(arrived, what=until, pause=0.05)
