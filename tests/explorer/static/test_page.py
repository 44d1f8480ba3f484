"""The token, and work that outlasts the page or the server."""

import re
import signal

from playwright.sync_api import expect

from tests.explorer.static.user import (
    control,
    enter,
    open_table,
    pin,
    show,
)

TABLE = "a,b\n1.5,2\n2.5,5.1\n3.1,6\n4,8.2\n5,11\n"


def test_a_page_without_the_token_shows_nothing(browser, address):
    with browser.new_context() as other:
        page = other.new_page()
        assert page.goto(address.partition("?")[0]).status == 403
        expect(page.locator("main")).to_have_text(re.compile("^Open the whole address.*token.$"))


def test_work_survives_a_reload_and_the_back_button(page):
    open_table(page, "mine.csv", TABLE)
    pin(page, "a", "3")
    show(page, "Shape")
    enter(page, "g.corr", "-0.5")
    page.reload()
    expect(control(page, "g.corr")).to_have_value("-0.5")
    page.goto("about:blank")
    page.go_back()
    expect(control(page, "g.corr")).to_have_value("-0.5")
    page.go_back()
    expect(page.get_by_role("heading", name="mine.csv")).to_be_visible()
    expect(control(page, "pin.0")).to_have_value("3")


def test_the_page_carries_on_after_a_restart(page, explorer):
    with explorer() as first:
        page.goto(first.address)
        enter(page, "g.corr", "-0.5")
        show(page, "Your data")
        open_table(page, "mine.csv", TABLE)
        pin(page, "a", "3")
        first.send_signal(signal.SIGINT)
        expect(page.get_by_role("alert")).to_contain_text("The server has stopped")
        assert first.wait(timeout=20) == 0
    with explorer() as second:
        expect(page).to_have_url(f"{second.address}#data")
        assert second.address != first.address
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.get_by_role("heading", name="mine.csv")).to_be_visible()
        expect(control(page, "pin.0")).to_have_value("3")
        show(page, "Shape")
        expect(control(page, "g.corr")).to_have_value("-0.5")


def test_the_page_tells_nothing_to_a_server_that_lacks_its_key(page):
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket.url))
    with page.context.route("**/proofs?*", lambda route: route.fulfill(body="0" * 64)):
        page.goto(page.url.partition("?")[0])
        expect(page.get_by_role("alert")).to_contain_text("Open the whole address")
    assert not sockets
