"""Opening, pinning and downloading a table of one's own."""

import subprocess
import sys

from playwright.sync_api import expect

from covary.explorer.dataset import MOST_BYTES
from tests.explorer.static.user import (
    choose,
    control,
    open_table,
    pin,
    row,
    settle,
    show,
)

REVENUE = "annual_revenue_before_tax_in_dollars"
FIRMS = "\n".join(
    [
        f"{REVENUE},annual_revenue_before_tax_in_euros,staff,year",
        *(
            f"{(10 + i % 9 + i % 4) * 99_000_001},{(10 + i % 9) * 9.1e7},{i % 5 + i % 9 + 0.5},2007"
            for i in range(60)
        ),
    ]
)


def covary(*arguments, folder):
    command = [sys.executable, "-m", "covary", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_dropped_table_is_shown_and_downloaded_filled(page, penguins_csv, tmp_path):
    show(page, "Shape")
    make = """(text) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], "<i>birds.csv"));
        return transfer;
    }"""
    dropped = page.evaluate_handle(make, penguins_csv.read_text())
    page.dispatch_event(".cv-stage", "drop", {"dataTransfer": dropped})
    expect(page.get_by_role("heading", name="<i>birds.csv")).to_be_visible()
    with page.expect_download() as download:
        control(page, "download").click()
    assert download.value.suggested_filename.endswith("birds-filled.csv")
    assert (
        download.value.path().read_text() == covary("impute", penguins_csv, folder=tmp_path).stdout
    )


def test_a_bad_file_gets_the_commands_message_and_loses_nothing(page, tmp_path):
    pin(page, "$a_1$", "4")
    (tmp_path / "bad.csv").write_text(content := "a,b\n1,2\n3,4,5,6\n7,8\n")
    choose(page, "bad.csv", content)
    refusal = page.get_by_role("region", name="File").get_by_role("alert")
    expect(refusal).to_have_text(
        covary("fit", "bad.csv", folder=tmp_path).stderr.removeprefix("Error: ")
    )
    with open(large := tmp_path / "large.csv", "wb") as stream:
        stream.truncate(MOST_BYTES + 1)
    control(page, "open").set_input_files(large)
    expect(refusal).to_contain_text("up to 50 MB")
    page.reload()
    expect(page.get_by_role("heading", name="awkward.csv")).to_be_visible()
    expect(control(page, "pin.1")).to_have_value("4")


def test_the_notes_are_the_commands(page, tmp_path):
    content = "name,a,b\n" + "".join(f"<i>p{i},{i % 7 / 2},{i % 5 / 3}\n" for i in range(30))
    (tmp_path / "named.csv").write_text(content)
    open_table(page, "named.csv", content)
    (note,) = covary("fit", "named.csv", folder=tmp_path).stderr.splitlines()
    expect(page.get_by_role("region", name="File").get_by_role("listitem")).to_have_text([note])


def test_long_names_and_numbers_show_whole(page):
    open_table(page, "firms.csv", FIRMS)
    expect(pin(page, REVENUE, "1050000000")).to_have_value("1050000000")
    parts = page.locator(".cv-pin > :is(span, input), .cv-numbers :is(section, th, td)")
    assert parts.evaluate_all(
        "nodes => nodes.every((node) => node.scrollWidth <= node.clientWidth)"
    )


def test_pins_stay_while_an_axis_passes_their_columns(page):
    expect(pin(page, "$a_1$", "4,5")).to_have_value("4.5")
    control(page, "axis.0").select_option(index=0)
    for _ in range(2):
        control(page, "axis.0").press("ArrowDown")
        settle(page)
    expect(page.locator(".cv-name").first).to_have_text("<img src=x>")
    expect(control(page, "pin.1")).to_have_value("4.5")


def test_a_refused_pin_is_explained_beside_it(page):
    open_table(page, "firms.csv", FIRMS)
    pin(page, "year", "2008")
    refusal = page.locator(".cv-pin", has_text="year").get_by_role("alert")
    expect(refusal).to_contain_text("2007")
    expect(refusal).not_to_contain_text("observe")


def test_levels_and_ranges_are_pinned_and_an_extrapolation_is_called_one(page, penguins_csv):
    open_table(page, "birds.csv", penguins_csv.read_text())
    expect(page.get_by_role("list", name="Colours")).to_have_text("AdelieChinstrapGentoo")
    page.get_by_role("combobox", name="island", exact=True).select_option(label="Biscoe")
    pin(page, "body_mass_g", "< 3700")
    assert float(row(page, "species", "Adelie").last.text_content()) > 0.9
    expect(page.locator("code")).to_contain_text('island="Biscoe", body_mass_g=cv.below(3700)')
    pin(page, "bill_depth_mm", "170")
    expect(page.locator(".cv-warning")).to_contain_text("extrapolation")
