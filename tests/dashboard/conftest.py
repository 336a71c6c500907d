import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

PATIENCE = 60_000

expect.set_options(timeout=PATIENCE)


# For a module only: Playwright keeps an event loop running, which other tests must not meet.
@pytest.fixture(scope="module")
def browser(program):
    """Chromium with its back/forward cache on, as users have it."""
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=QUIET,
            ignore_default_args=["--disable-back-forward-cache"],
        )
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it throws, breaks its policy or looks to another origin."""
    context, origins, requests, faults = browser.new_context(), set(), [], []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def open_page(server, path="/"):
        origins.add(f"{server.url.rstrip('/')}/")
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(server.url.rstrip("/") + path)
        return page

    context.set_default_timeout(PATIENCE)
    context.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    context.on("console", on_console)
    yield open_page
    context.close()
    assert requests
    assert [url for url in requests if not url.startswith(("data:", *origins))] == []
    assert faults == []
