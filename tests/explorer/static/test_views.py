"""Each view in headless Chromium, used as a person would use it."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.explorer.scenes import assert_printed
from tests.explorer.static.user import (
    center,
    control,
    drag,
    enter,
    knob,
    place,
    row,
    settle,
    show,
    touch,
)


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
    control(page, "play").dblclick(delay=60)
    expect(
        page.get_by_role("heading", name=re.compile(r"Estimate at 3\.|Estimate at 4\."))
    ).to_be_visible()
    sd = row(page, "Estimate", "y").last
    before = float(sd.text_content())
    control(page, "gps").click()
    page.wait_for_function(
        f"cell => cell.textContent > {2 * before}", arg=sd.element_handle(), polling=50
    )
    show(page, "Reset")
    expect(page.get_by_role("heading", name=re.compile(r"Estimate at [0-3]\."))).to_be_visible()
    show(page, "Back")
    expect(row(page, "GPS reading", "surprise, in sds")).to_have_text("0.00")


def test_editing_and_conditioning_the_joint_table(page):
    show(page, "Joint table")
    show(page, "rainy")
    expect(row(page, "mood given weather = rainy", "grumpy").last).to_have_text("0.750")
    enter(page, "cell.2.0", "0.05")
    expect(row(page, "mood given weather = rainy", "grumpy").last).to_have_text("0.500")
    enter(page, "score.1.2", "6")
    expect(row(page, "Expected score", "given weather = rainy")).to_have_text("0.10")


def test_pinning_a_column_whose_name_is_markup(page):
    control(page, "axis.0").select_option(label="<b>x</b>")
    control(page, "axis.1").select_option(label="$a_1$")
    expect(page.locator(".cv-name")).to_have_text(["<b>x</b>", "$a_1$"])
    before = row(page, "From 85 rows", "<b>x</b>").all_text_contents()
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
    x, y = knob(page, "g.center")
    touch(page, (x, y), (x, y - 25), (x, place(page, 0.5, 0.75)[1]))
    expect(control(page, "g.mean.1")).to_have_value("192.5")


def test_the_page_follows_the_dark_setting(page):
    colors = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        colors.append(page.locator(".covary").evaluate("node => getComputedStyle(node).color"))
    assert colors == ["rgb(231, 236, 243)", "rgb(24, 33, 45)"]


@pytest.mark.parametrize(
    ("title", "clicks"),
    [
        ("Shape", ["slice", "probe", "axes"]),
        ("Sensor fusion", ["lidar"]),
        ("Sensor fusion", ["play", "imu", "play"]),
        ("Joint table", ["given.0.2"]),
        ("Your data", ["slide.2"]),
    ],
)
def test_the_listing_prints_the_numbers_on_the_screen(page, tmp_path, title, clicks):
    show(page, title)
    for id in clicks:
        control(page, id).click(position={"x": 20, "y": 10})
    settle(page)
    (tmp_path / "listing.py").write_text(page.locator("code").text_content())
    output = subprocess.check_output([sys.executable, "listing.py"], cwd=tmp_path, text=True)
    assert_printed(page.locator(".cv-numbers td").all_text_contents(), output)


def test_a_box_takes_a_decimal_comma_and_the_arrow_keys(page):
    show(page, "Shape")
    enter(page, "g.sd.0", "1,5")
    expect(control(page, "g.sd.0")).to_have_value("1.5")
    control(page, "g.sd.0").press("ArrowUp")
    expect(row(page, "Covariance", "weight").first).to_have_text("2.89")


def test_the_frame_follows_what_is_typed_and_the_slice_stays(page):
    show(page, "Shape")
    ticks = page.locator(".cv-axis").all_text_contents()
    for sd in ("100", "12"):
        enter(page, "g.sd.0", sd)
    expect(page.locator(".cv-axis")).to_have_text(ticks)
    for switch in ("slice", "probe"):
        control(page, switch).click()
    for id, text in [("slice.value", "190"), ("g.mean.0", "150")]:
        enter(page, id, text)
    expect(control(page, "slice.value")).to_have_value("190")
    for id, text in [("slice.value", "300"), ("probe.0", "-100")]:
        enter(page, id, text)
        expect(page.locator(".cv-outside")).to_have_count(0)


def test_a_handle_at_the_edge_moves_from_where_it_really_is(page):
    show(page, "Shape")
    drag(page, knob(page, "g.center"), place(page, 0.9, 0.9))
    x, y = knob(page, "g.arm.0")
    drag(page, (x, y), (x - 2, y))
    assert 11 < float(control(page, "g.sd.0").input_value()) < 12
    assert float(control(page, "g.corr").input_value()) == pytest.approx(0.6, abs=0.03)


def test_a_slice_through_the_mean_is_dragged_by_its_dot(page):
    show(page, "Shape")
    control(page, "slice").click()
    enter(page, "slice.value", "170")
    drag(page, knob(page, "slice.point"), place(page, 0.5, (190 - 125) / 90))
    expect(control(page, "slice.value")).to_have_value("190")
    expect(control(page, "g.mean.1")).to_have_value("170")
    enter(page, "g.sd.1", "0")
    refusal = page.get_by_role("region", name="Gaussian").get_by_role("alert")
    expect(refusal).to_contain_text("height is always 170, so there is no slice at 190")


def test_a_touch_ends_the_typing_in_a_box(page):
    show(page, "Shape")
    control(page, "g.corr").fill("1.5")
    x, y = knob(page, "g.center")
    touch(page, (x, y), (x + 25, y), (x + 50, y))
    expect(control(page, "g.corr")).to_have_value("0.6")


@pytest.mark.parametrize("size", [(360, 700), (800, 700), (1024, 768)])
def test_the_key_numbers_are_in_sight_of_what_is_dragged(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    control(page, "slide.2").click(position={"x": 60, "y": 10})
    expect(row(page, "Given 1", "<b>x</b>").first).to_be_in_viewport()
    show(page, "Shape")
    control(page, "slice").click()
    page.locator(".cv-paper").scroll_into_view_if_needed()
    expect(row(page, "weight given", "sd")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
