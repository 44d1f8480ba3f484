// Arranges a scene: tabs, the picture, controls, numbers and code.
import { h } from "./dom.js";
import { chart } from "./chart.js";
import { controlGroup, owns, refusal } from "./controls.js";
import { grid } from "./grid.js";
import { listing, numberTable } from "./readout.js";

export function layout(scene, ui) {
  const banner =
    ui.stopped && h("p", { key: "stop", class: "cv-stopped", role: "alert" }, ui.stopped);
  return [banner, scene && header(scene, ui), scene && body(scene, ui)].filter(Boolean);
}

function header({ tabs, view }, { emit }) {
  const tab = ([id, title]) =>
    h(
      "button",
      { "aria-current": id === view ? "page" : undefined, onclick: () => emit("view", id) },
      title,
    );
  const rings = [15, 8].map((rx) => h("ellipse", { rx, ry: rx / 2, transform: "rotate(-40)" }));
  return h(
    "header",
    { key: "header" },
    h("div", { class: "cv-brand" }, h("svg", { viewBox: "-14 -14 28 28" }, rings), "covary"),
    h("nav", { "aria-label": "Views" }, Object.entries(tabs).map(tab)),
  );
}

function body(scene, ui) {
  const actions = [...(scene.actions ?? []), { id: "reset", label: "Reset" }];
  const action = ({ id, label }) =>
    h("button", { key: id, "data-id": id, onclick: () => ui.emit(id) }, label);
  const unplaced = ui.message && !scene.controls.some((group) => owns(group, ui.message.id));
  const picture = scene.chart ? chart(scene.chart, ui) : grid(scene.grid, ui);
  return h(
    "div",
    { key: scene.view, class: `cv-body cv-${scene.view}`, inert: ui.stopped && "" },
    h(
      "section",
      { class: "cv-stage" },
      h("div", { class: "cv-bar" }, h("p", {}, scene.hint), actions.map(action)),
      h("div", { class: "cv-picture" }, picture),
      unplaced && refusal(ui.message),
    ),
    h(
      "div",
      { class: "cv-controls" },
      scene.controls.map((group) => controlGroup(group, ui)),
    ),
    h("div", { class: "cv-numbers" }, scene.numbers.map(numberTable)),
    listing(scene.code),
  );
}
