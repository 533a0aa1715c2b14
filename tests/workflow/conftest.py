import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def open_page(browser):
    """From `file://`, with no network. An error in the page, or a request, fails the test."""
    trouble, contexts = [], []

    def opened(path, width=1366):
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 800}))
        page = contexts[-1].new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on(
            "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or trouble.append(r)
        )
        page.goto(path.as_uri())
        page.wait_for_selector("#legend span")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not trouble
