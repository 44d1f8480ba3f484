// Arranges a scene: tabs, the picture, controls, numbers and code.
import { h } from "./dom.js";
import { chart, legend } from "./chart.js";
import { controlGroup, owns, refusal } from "./controls.js";
import { FILE_EVENTS, fileCard } from "./files.js";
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
  // The second click of a double click would land on whatever button has taken the first's place.
  const action = ({ id, label }) =>
    h(
      "button",
      { key: id, "data-id": id, onclick: ({ detail }) => detail < 2 && ui.emit(id) },
      label,
    );
  const isPlaced = ({ id }) =>
    scene.controls.some((group) => owns(group, id)) || (scene.file && FILE_EVENTS.includes(id));
  const unplaced = ui.message && !isPlaced(ui.message);
  const picture = scene.chart ? chart(scene.chart, ui) : grid(scene.grid, ui);
  return h(
    "div",
    { key: scene.view, class: `cv-body cv-${scene.view}`, inert: ui.stopped && "" },
    scene.file && fileCard(scene.file, scene.uploads, ui),
    h(
      "section",
      { class: "cv-stage" },
      h("div", { class: "cv-bar" }, h("p", {}, scene.hint), actions.map(action)),
      h("div", { class: "cv-picture" }, picture),
      scene.chart?.legend?.length > 0 && legend(scene.chart.legend),
      unplaced && refusal(ui.message),
    ),
    h(
      "div",
      { class: "cv-controls" },
      scene.controls.map((group) => controlGroup(group, ui)),
    ),
    h(
      "div",
      { class: "cv-numbers" },
      scene.warnings?.map((text) =>
        h("p", { key: text, class: "cv-warning", role: "status" }, text),
      ),
      scene.numbers.map((table) => numberTable(table, ui)),
    ),
    listing(scene.code),
  );
}
