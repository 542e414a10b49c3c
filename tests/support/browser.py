"""A real browser, for the pages."""

import shutil
from contextlib import closing, contextmanager

import pytest


@contextmanager
def browsing(**options):
    """A page, and playwright's `expect`. An error in a script fails the test."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver, closing(driver.chromium.launch(executable_path=chromium)) as browser:
        page, problems = browser.new_page(**options), []
        page.on("pageerror", lambda error: problems.append(error))
        playwright.expect.set_options(timeout=60_000)
        yield page, playwright.expect
    assert not problems
