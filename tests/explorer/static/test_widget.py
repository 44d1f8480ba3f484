from playwright.sync_api import expect

from covary.explorer import assets
from covary.explorer.events import Event
from covary.explorer.state import as_json, start, step
from tests.explorer.static.user import (
    control,
    enter,
    row,
)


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
