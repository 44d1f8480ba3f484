"""The page in headless Chromium, used as a person would use it."""

import shutil
import signal

import pytest

from covary.explorer import assets
from covary.explorer.events import Event
from covary.explorer.state import as_json, start, step

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1300, "height": 900}, has_touch=True)


@pytest.fixture
def page(tab, address):
    problems = []

    def console(message):
        if message.type == "error":
            problems.append(message.text)

    def request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:")):
            problems.append(request.url)

    listeners = {"console": console, "request": request, "pageerror": lambda e: problems.append(e)}
    for name, listener in listeners.items():
        tab.on(name, listener)
    tab.set_viewport_size({"width": 1300, "height": 900})
    tab.goto(address)
    yield tab
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert not problems


def control(page, id):
    return page.locator(f'[data-id="{id}"]')


def settle(page):
    expect(page.locator(".covary")).to_have_attribute("aria-busy", "false")


def show(page, title):
    page.get_by_role("button", name=title).click()
    settle(page)


def enter(page, id, text):
    control(page, id).fill(text)
    control(page, id).press("Enter")
    settle(page)


def row(page, title, name):
    table = page.locator(".cv-numbers section", has=page.get_by_role("heading", name=title))
    return table.locator("tr", has=page.get_by_role("rowheader", name=name, exact=True)).locator(
        "td"
    )


def center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def knob(page, id):
    return center(control(page, id).locator(".cv-knob"))


def place(page, across, up):
    """Where a point of the picture is on the screen, from its shares of the sides."""
    box = page.locator(".cv-paper").bounding_box()
    return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]


def drag(page, origin, target):
    page.mouse.move(*origin)
    page.mouse.down()
    page.mouse.move(*target, steps=5)
    page.mouse.up()
    settle(page)


def test_dragging_the_slice_to_190(page):
    show(page, "Shape")
    control(page, "slice").click()
    drag(page, knob(page, "slice.point"), place(page, 0.5, (190 - 125) / 90))
    expect(row(page, "weight given height = 190", "mean")).to_have_text("84.40")
    expect(row(page, "weight given height = 190", "sd")).to_have_text("9.60")
    expect(page.locator("code")).to_contain_text("g.given(height=190)")


def test_dragging_the_ellipse_and_moving_it_by_keyboard(page):
    show(page, "Shape")
    drag(page, knob(page, "g.arm.0"), place(page, 0.9, 0.5))
    expect(control(page, "g.corr")).to_have_value("0")
    expect(control(page, "g.sd.0")).to_have_value("14.7")
    control(page, "g.center").press("Shift+ArrowUp")
    expect(control(page, "g.mean.1")).to_have_value("174.5")


def test_an_impossible_value_is_explained_in_place(page):
    show(page, "Shape")
    enter(page, "g.corr", "-0.5")
    expect(row(page, "Covariance", "weight")).to_have_text(["144", "-60.0"])
    picture = page.locator(".cv-chart").inner_html()
    enter(page, "g.corr", "1.5")
    expect(page.get_by_role("region", name="Gaussian").get_by_role("alert")).to_contain_text(
        "-1 to 1"
    )
    expect(control(page, "g.corr")).to_have_value("1.5")
    assert page.locator(".cv-chart").inner_html() == picture
    enter(page, "g.corr", "0")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_fusing_and_driving(page):
    show(page, "Sensor fusion")
    drag(page, knob(page, "gps.center"), knob(page, "position.center"))
    expect(row(page, "GPS reading", "surprise, in sds")).to_have_text("0.00")
    control(page, "play").click()
    expect(control(page, "play")).to_have_text("Pause")
    sd = row(page, "Estimate", "y").last
    for sensor in ("gps", "lidar", "imu"):
        control(page, sensor).click()
    page.wait_for_function("cell => cell.textContent > 3", arg=sd.element_handle())
    control(page, "lidar").click()
    page.wait_for_function("cell => cell.textContent < 1", arg=sd.element_handle())


def test_editing_and_conditioning_the_joint_table(page):
    show(page, "Joint table")
    show(page, "rainy")
    expect(row(page, "mood given weather = rainy", "grumpy").last).to_have_text("0.750")
    enter(page, "cell.2.0", "0.05")
    expect(row(page, "mood given weather = rainy", "grumpy").last).to_have_text("0.500")


def test_pinning_a_column_whose_name_is_markup(page):
    control(page, "axis.0").select_option(label="<b>x</b>")
    control(page, "axis.1").select_option(label="$a_1$")
    expect(page.locator(".cv-name")).to_have_text(["<b>x</b>", "$a_1$"])
    before = row(page, "From 84 rows", "<b>x</b>").all_text_contents()
    x, y = center(page.get_by_role("slider", name="Pin <img src=x>"))
    drag(page, (x, y), (x + 50, y))
    after = row(page, "Given 1 pinned", "<b>x</b>").all_text_contents()
    assert float(after[0]) > float(before[0])
    assert float(after[2]) - float(after[1]) < float(before[2]) - float(before[1])
    expect(page.locator("b, img")).to_have_count(0)


def test_a_phone_fits_every_view_and_a_finger_drags(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for title in ["Your data", "Joint table", "Sensor fusion", "Shape"]:
        show(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    (x, y), session = knob(page, "g.center"), page.context.new_cdp_session(page)
    top = place(page, 0.5, 0.75)[1]
    for kind, heights in [("Start", [y]), ("Move", [y - 25]), ("Move", [top]), ("End", [])]:
        points = [{"x": x, "y": height} for height in heights]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(control(page, "g.mean.1")).to_have_value("192.5")


def test_the_page_follows_the_dark_setting(page):
    colors = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        colors.append(page.locator(".covary").evaluate("node => getComputedStyle(node).color"))
    assert colors == ["rgb(231, 236, 243)", "rgb(24, 33, 45)"]


def test_a_stopped_server_is_explained(page, explorer):
    with explorer() as process:
        page.goto(process.address)
        expect(row(page, "Covariance", "weight")).to_have_text(["144", "72.0"])
        process.send_signal(signal.SIGINT)
        expect(page.get_by_role("alert")).to_contain_text("The server has stopped")
        assert process.wait(timeout=20) == 0


def test_the_widgets_module_runs_on_its_own(page):
    """In a stand-in for the notebook, which hands the module over as one text."""
    states = [start()]

    def answer(text):
        states[0], scene = step(states[0], Event.read(text))
        return as_json(scene)

    page.goto("about:blank")
    page.expose_function("answer", answer)
    page.add_style_tag(content=assets.joined("explorer.css"))
    host = """async ([source, scene]) => {
        const blob = new Blob([source], {type: "text/javascript"});
        const module = await import(URL.createObjectURL(blob));
        let changed;
        const send = async (text) => changed((scene = await answer(text)));
        const model = {get: () => scene, on: (_, listener) => (changed = listener), send};
        module.default.render({model, el: document.body});
    }"""
    page.evaluate(host, [assets.joined("widget.js"), as_json(states[0].scene())])
    control(page, "slice").click()
    enter(page, "slice.value", "190")
    expect(row(page, "weight given height = 190", "mean")).to_have_text("84.40")
