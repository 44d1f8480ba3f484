// Draws the controls. A refusal appears under the pin, or the group, that it is about.
import { h } from "./dom.js";
import { classesOf } from "./chart.js";

const WIDEST_OPTION = 22; // letters

export const refusal = ({ text }) =>
  h("p", { key: "refusal", class: "cv-refusal", role: "alert" }, text);

const isOf = (field, id) => field && id && [field.id, field.slider].includes(id);
export const owns = (group, id) => [group.switch, ...group.fields].some((field) => isOf(field, id));

export function controlGroup(group, ui) {
  const title = h("h3", {}, group.title);
  return h(
    "section",
    { key: group.title, class: classesOf(`group ${group.role}`), "aria-label": group.title },
    group.switch ? toggle(group.switch, ui, title) : title,
    h(
      "div",
      { class: "cv-fields" },
      group.fields.map((field) => KINDS[field.kind](field, ui)),
    ),
    !["pin", "level"].includes(group.fields[0]?.kind) &&
      owns(group, ui.message?.id) &&
      refusal(ui.message),
  );
}

// A box of text, since a browser's own box for numbers drops a decimal comma without a word.
export function numberBox({ id, value, step }, ui, more = {}) {
  const onkeydown = (event) => {
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    const next = +(
      +(event.target.value || event.target.placeholder) +
      direction * step
    ).toPrecision(14);
    if (Number.isNaN(next)) return;
    event.preventDefault();
    ui.emit(id, (event.target.value = next));
  };
  return h("input", {
    class: "cv-box",
    role: "spinbutton",
    autocomplete: "off",
    spellcheck: "false",
    value,
    "data-id": id,
    "aria-invalid": ui.message?.id === id ? "true" : undefined,
    onchange: ({ target }) => ui.emit(id, target.value),
    onkeydown,
    ...more,
  });
}

function captioned({ id, label }, control) {
  return h("label", { key: id, class: "cv-field" }, h("span", { title: label }, label), control);
}

function toggle({ id, label, value }, { emit }, caption = h("span", {}, label)) {
  const attributes = { role: "switch", "aria-checked": value, onclick: () => emit(id, !value) };
  return h(
    "button",
    { key: id, class: "cv-switch", "data-id": id, ...attributes },
    caption,
    h("i"),
  );
}

function choice(field, { emit }) {
  const onchange = ({ target }) => emit(field.id, target.selectedIndex);
  const options = field.options.map((text, value) => h("option", { value }, text));
  const chosen = field.options[field.value];
  return captioned(field, [
    h("select", { "data-id": field.id, value: field.value, onchange }, options),
    chosen.length > WIDEST_OPTION && h("span", {}, chosen), // which the closed list cuts short
  ]);
}

// A column: its interval without pins and with them, under the slider that pins it.
function pin(field, ui) {
  const { id, slider, label, value, guess, at } = field;
  const [low, high, wholeLow, wholeHigh] = field.ends;
  const span = (name, from, to) => h("i", { class: name, style: `--from:${from};--to:${to}` });
  const oninput = ({ target }) => ui.emit(slider, target.value);
  const range = { type: "range", min: 0, max: 1, step: 0.005, value: at, oninput };
  const release = {
    "aria-label": `Release ${label}`,
    title: "Release",
    onclick: () => ui.emit(id, ""),
  };
  const style = `--length:${String(value ?? guess).length}`;
  return h(
    "div",
    { key: id, class: value === null ? "cv-pin" : "cv-pin cv-pinned" },
    h("span", {}, label),
    value !== null && h("button", release, "×"),
    numberBox(field, ui, { key: "box", placeholder: guess, "aria-label": label, style }),
    h(
      "div",
      { key: "track", class: "cv-track" },
      span("cv-whole", wholeLow, wholeHigh),
      span("cv-now", low, high),
      h("input", {
        ...range,
        "data-id": slider,
        "aria-label": `Pin ${label}`,
        "aria-valuetext": value ?? "not pinned",
      }),
    ),
    isOf(field, ui.message?.id) && refusal(ui.message),
  );
}

// A category: the list that pins it to a level.
function level({ id, label, value, options }, ui) {
  const onchange = ({ target }) => ui.emit(id, target.value);
  const list = { "data-id": id, "aria-label": label, value: value ?? "", onchange };
  return h(
    "div",
    { key: id, class: value === null ? "cv-pin" : "cv-pin cv-pinned" },
    h("span", {}, label),
    h(
      "select",
      list,
      h("option", { value: "" }, "any"),
      options.map((text, value) => h("option", { value }, text)),
    ),
    ui.message?.id === id && refusal(ui.message),
  );
}

const KINDS = {
  number: (field, ui) => captioned(field, numberBox(field, ui)),
  switch: toggle,
  choice,
  pin,
  level,
};
