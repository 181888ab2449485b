"""Real Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.admin.scenes import require

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def chromium():
    path = require("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, server, address="", width=1280, **options):
    """Fails on a script error, a breach of the page's policy, a dialog, or a request elsewhere."""
    faults = []

    def requested(request):
        if not request.url.startswith(server.admin + "/"):
            faults.append(request.url)

    def logged(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_page(viewport={"width": width, "height": 800}, **options) as page:
        page.set_default_timeout(60_000)
        page.on("request", requested)
        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(f"{server.admin}/{address}")
        yield page
    assert not faults


def row(page, text):
    """The one row of the list that holds this text."""
    return page.locator("#rows li", has_text=text)


def choose(page, route, kind="HTTPRoute"):
    """Opens a route's backend, and returns the detail."""
    row(page, f"{kind} shop/{route} on").get_by_role("link").click()
    expect(page.locator("#detail h2 + p")).to_contain_text(f"{kind} shop/{route} on")
    return page.locator("#detail")


def cut_off(page):
    """The text of each element that is off the screen, or wider inside than it is shown."""
    return page.evaluate(
        """() => [...document.querySelectorAll("body *:not(svg *, input)")]
            .filter((each) => each.getBoundingClientRect().right > innerWidth
                || (each.clientWidth && each.scrollWidth > each.clientWidth + 1))
            .map((each) => each.textContent)"""
    )
