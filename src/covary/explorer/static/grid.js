// Draws a joint table: cells to edit, names to condition on, and the margins.
import { h } from "./dom.js";
import { numberBox } from "./controls.js";

export function grid({ edges: [down, across], cells, heat, given }, ui) {
  const isGiven = (axis, place) => given?.[0] === axis && given[1] === place;

  const name = (axis) => (text, place) => {
    const [id, pressed] = [`given.${axis}.${place}`, isGiven(axis, place)];
    const button = {
      "data-id": id,
      "aria-pressed": pressed,
      title: text,
      onclick: () => ui.emit(id, !pressed),
    };
    return h("th", { scope: axis ? "col" : "row" }, h("button", button, text));
  };
  const cell = (i) => (value, j) => {
    const role = !given ? "cv-blue" : isGiven(0, i) || isGiven(1, j) ? "cv-orange" : "";
    const label = { "aria-label": `${down.outcomes[i]}, ${across.outcomes[j]}` };
    const box = numberBox({ id: `cell.${i}.${j}`, value, step: 0.01 }, ui, label);
    return h("td", { class: `cv-cell ${role}`, style: `--heat:${heat[i][j]}` }, box);
  };
  const margin = (text) => h("td", { class: "cv-margin" }, text);
  const caption = (text, more) => h("th", { class: "cv-caption", ...more }, text);
  const row = (values, i) =>
    h("tr", {}, name(0)(down.outcomes[i], i), values.map(cell(i)), margin(down.margin[i]));

  return h(
    "table",
    { class: "cv-grid", style: `--columns:${across.outcomes.length + 2}` },
    h("tr", {}, h("td"), caption(across.label, { colspan: across.outcomes.length }), h("td")),
    h("tr", {}, caption(down.label), across.outcomes.map(name(1)), caption("margin")),
    cells.map(row),
    h("tr", {}, caption("margin"), across.margin.map(margin), h("td")),
  );
}
