import re
import shutil
from urllib.parse import urljoin

import pytest

playwright = pytest.importorskip("playwright.sync_api")
playwright.expect.set_options(timeout=15_000)


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_page(has_touch=True)


@pytest.fixture
def page(tab, address):
    problems = []

    def console(message):
        expected = re.search("ERR_CONNECTION|403|favicon", message.text + message.location["url"])
        if message.type == "error" and not expected:
            problems.append(message.text)

    def request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:")):
            problems.append(request.url)

    listeners = {"console": console, "request": request, "pageerror": lambda e: problems.append(e)}
    for name, listener in listeners.items():
        tab.on(name, listener)
    tab.set_viewport_size({"width": 1300, "height": 900})
    tab.goto(address)
    tab.wait_for_selector("nav")
    yield tab
    tab.goto(urljoin(address, "icon.svg"))  # where no script saves the work again
    tab.evaluate("sessionStorage.clear()")
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert not problems
