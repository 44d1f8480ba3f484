"""What a person does to the page, and reads from it."""

from playwright.sync_api import expect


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


def touch(page, *places):
    session = page.context.new_cdp_session(page)
    for kind, at in [
        ("Start", places[:1]),
        *(("Move", [each]) for each in places[1:]),
        ("End", []),
    ]:
        points = [{"x": x, "y": y} for x, y in at]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    settle(page)


def choose(page, name, content, id="open"):
    control(page, id).set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": content.encode()}
    )


def open_table(page, name, content):
    choose(page, name, content)
    expect(page.get_by_role("region", name="File").get_by_role("heading")).to_have_text(name)
    settle(page)


def pin(page, column, text):
    box = page.get_by_role("spinbutton", name=column, exact=True)
    box.fill(text)
    box.press("Enter")
    settle(page)
    return box
