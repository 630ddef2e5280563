import shutil

import pytest

# Without these, Chromium looks up its makers' hosts at every start.
QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page's text as a file. It may never raise, log an error or ask for anything."""
    page = browser.new_page(viewport={"width": 1280, "height": 1100}, offline=True)
    problems = []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: message.type != "error" or problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith("file:") or problems.append(sent.url))

    def open_page(text):
        path = tmp_path / "shown.html"
        path.write_text(text, encoding="utf-8")
        page.goto(path.as_uri())
        if "data-timeline=" in text:
            page.wait_for_selector(".panels section")
        return page

    yield open_page
    page.close()
    assert problems == []
