// Draws a chart as SVG. The scene places everything in shares of a square, with y upwards.
import { h } from "./dom.js";
import { draggable } from "./drag.js";

const GRAIN = 10000;
const WIDEST = 600;

export const classesOf = (role) => role.replace(/\S+/g, "cv-$&");

export function chart({ axes, marks, handles = [], sides }, ui) {
  const width = Math.min(ui.widths.picture || WIDEST, WIDEST);
  const digits = Math.max(3, ...axes[1].ticks.map(([, text]) => text.length));
  const left = (width < 420 ? 30 : 38) + 7 * digits;
  const margin = sides ? Math.round(width * 0.1) : 0;
  const [size, top] = [width - left - margin - 8, margin + 8];
  const panels = {
    top: { x: left, y: 2, width: size, height: margin },
    right: { x: left + size + 6, y: top, width: margin, height: size },
    main: { x: left, y: top, width: size, height: size },
  };
  const panel = ([name, box]) =>
    h(
      "svg",
      box,
      marks.filter((mark) => mark.panel === name).map((mark) => path(mark, box)),
    );
  const label = `${axes[1].label} against ${axes[0].label}`;
  return h(
    "svg",
    { class: "cv-chart", width, height: top + size + 44, role: "group", "aria-label": label },
    h("rect", { class: "cv-paper", rx: 4, ...panels.main }),
    h(
      "g",
      { transform: `translate(${left} ${top})` },
      across(axes[0], size),
      up(axes[1], size, left),
    ),
    Object.entries(panels).map(panel),
    h(
      "g",
      { transform: `translate(${left} ${top})` },
      handles.filter((each) => "rail" in each).map((each) => rail(each, size, ui)),
      handles.map((each) => handle(each, size, ui)),
    ),
  );
}

export function legend(entries) {
  const entry = ([text, role]) => h("li", { class: classesOf(role) }, text);
  return h("ul", { class: "cv-legend", "aria-label": "Colours" }, entries.map(entry));
}

// A long name is set smaller, so that all of it shows.
const axisName = (label, size) => ({
  class: "cv-name",
  style: `font-size:${Math.min(13, (1.7 * size) / label.length)}px`,
});

function across({ label, ticks }, size) {
  const crowded = Math.max(...ticks.map(([, text]) => text.length)) * ticks.length * 8 > size;
  const tick = ([share, text], i) => [
    h("line", { x1: share * size, x2: share * size, y2: size }),
    !(crowded && i % 2) && h("text", { x: share * size, y: size + 17 }, text),
  ];
  const name = h("text", { ...axisName(label, size), x: size / 2, y: size + 38 }, label);
  return h("g", { class: "cv-axis" }, name, ticks.map(tick));
}

function up({ label, ticks }, size, left) {
  const tick = ([share, text]) => [
    h("line", { y1: (1 - share) * size, y2: (1 - share) * size, x2: size }),
    h("text", { class: "cv-end", x: -7, y: (1 - share) * size + 4 }, text),
  ];
  const transform = `translate(${13 - left} ${size / 2}) rotate(-90)`;
  return h(
    "g",
    { class: "cv-axis" },
    h("text", { ...axisName(label, size), transform }, label),
    ticks.map(tick),
  );
}

function path({ kind, role, points }, { width, height }) {
  let d = "";
  for (let i = 0; i < points.length; i += 2) {
    const [x, y] = [(points[i] / GRAIN) * width, (1 - points[i + 1] / GRAIN) * height];
    const place = `${x.toFixed(2)} ${y.toFixed(2)}`;
    d += kind === "dots" ? `M${place}h0` : `${i ? "L" : "M"}${place}`;
  }
  return h("path", { class: classesOf(`${kind} ${role}`), d });
}

// A handle outside the picture is drawn at its edge. A drag moves it from where it really is.
function placeOf({ at }, size) {
  const [x, y] = at.map((share) => Math.min(Math.max(share, 0), 1));
  return [x * size, (1 - y) * size];
}

// A line across the picture that drags its handle. It lies under every handle.
function rail(spec, size, { emit }) {
  const [x, y] = placeOf(spec, size);
  const ends = spec.rail ? { x2: size, y1: y, y2: y } : { x1: x, x2: x, y2: size };
  return h("line", { key: spec.id, class: "cv-rail", ...ends, ...draggable(spec, size, emit) });
}

function handle(spec, size, ui) {
  const [x, y] = placeOf(spec, size);
  const outside = spec.at.some((share) => share < 0 || share > 1) ? " outside" : "";
  return h(
    "g",
    {
      key: spec.id,
      class: classesOf(`handle ${spec.role}${outside}`),
      transform: `translate(${x} ${y})`,
      tabindex: 0,
      role: "application",
      "data-id": spec.id,
      "aria-label": `${spec.label}. Arrow keys move it.`,
      ...draggable(spec, size, ui.emit),
    },
    h("circle", { class: "cv-halo", r: "rail" in spec ? 11 : 17 }),
    h("circle", { class: "cv-knob", r: spec.role.includes("arm") ? 5 : 7.5 }),
  );
}
