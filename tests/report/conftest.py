import shutil
from pathlib import Path

import pytest

from pages import DESKTOP
from support import cli, lacking, need


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        lacking("playwright")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def opened(browser):
    """Opens a command's page without a network; any complaint of the browser fails the test."""
    context, faults = browser.new_context(offline=True, viewport=DESKTOP), []
    context.set_default_timeout(15_000)

    def open_page(*arguments, address=""):
        result = cli(*arguments, "--format=html")
        assert result.status in (0, 1), result.err
        Path("page.html").write_bytes(result.raw)
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "request",
            lambda request: (
                request.url.partition("#")[0].endswith("/page.html") or faults.append(request.url)
            ),
        )
        page.goto(f"{Path('page.html').absolute().as_uri()}#{address}")
        return page

    yield open_page
    context.close()
    assert not faults
