"""Real Chromium, driven by Playwright. A test module imports these fixtures by name."""

import pytest
from django.db import connections
from playwright.sync_api import expect, sync_playwright

PASSWORD = "correct horse battery"
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}
PATIENCE_MS = 60_000


@pytest.fixture
def open_page(program, monkeypatch):
    """Opens pages that share no cookies, with the options of `Browser.new_context`.

    The test fails if a page throws, breaks the content security policy or asks another host for anything.
    """
    faults = []

    def open_page(base_url, **options):
        page = browser.new_context(base_url=base_url, **{"viewport": DESKTOP} | options).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.route(lambda url: not url.startswith(base_url), refuse)
        return page

    def refuse(route):
        faults.append(f"A request left the server: {route.request.url}")
        route.abort()

    # Playwright keeps an event loop on this thread, which Django would take for asynchronous code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    expect.set_options(timeout=PATIENCE_MS)
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield open_page
        browser.close()
        # Under that loop the test had connections of its own, which nothing could reach afterwards.
        connections.close_all()
    assert not faults


def log_in(page, username, *, at="/login/"):
    """Works on the admin's form too, with `at="/admin/login/"`."""
    page.goto(at)
    page.fill("[name=username]", username)
    page.fill("[name=password]", PASSWORD)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")


def overflows(page):
    """Whether the page scrolls sideways."""
    # Until its style sheets have loaded, any long word would.
    page.wait_for_load_state()
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
