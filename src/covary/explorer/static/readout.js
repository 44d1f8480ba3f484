// Draws a view's numbers, and the code that reproduces them.
import { h } from "./dom.js";
import { classesOf } from "./chart.js";

const TOKENS =
  /("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(#.*)|\b(import|from|as|for|in|if|not|and)\b|\b(\d[\d.]*(?:e[-+]?\d+)?)/;
const TOKEN_CLASSES = [undefined, "cv-green", "cv-comment", "cv-pink", "cv-orange"];

export function numberTable({ title, role, header, rows, bars, notes = [] }, { widths }) {
  const bar = (share) => h("td", { class: "cv-share" }, h("i", { style: `--share:${share}` }));
  const row = ([name, ...cells], i) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      bars && bar(bars[i]),
      cells.map((text) => h("td", {}, text)),
    );
  const longest = (column) => Math.max(...[header, ...rows].map((cells) => cells[column].length));
  const crowded =
    header.length === 4 &&
    header.reduce((sum, _, i) => sum + 7.3 * longest(i), 55) > widths.numbers;
  const head =
    header.length > 0 &&
    h(
      "tr",
      { class: "cv-head" },
      header.map((text) => h("th", {}, text)),
    );
  return h(
    "section",
    { class: classesOf(`group ${role}`) },
    h("h3", {}, title),
    h("table", { class: crowded ? "cv-crowded" : undefined }, head, rows.map(row)),
    notes.map((note) => h("p", { class: "cv-note" }, note)),
  );
}

export function listing(lines) {
  const text = lines.join("\n");
  // Splitting on a pattern with groups gives plain text, then a slot for each group, and so on.
  const tokens = text
    .split(TOKENS)
    .map((token, i) => token && h("span", { class: TOKEN_CLASSES[i % 5] }, token));
  const onclick = ({ currentTarget: button }) => {
    getSelection().selectAllChildren(button.closest("section").querySelector("code"));
    navigator.clipboard?.writeText(text).catch(() => {}); // if refused, the text is still selected
  };
  return h(
    "section",
    { class: "cv-code" },
    h(
      "div",
      { class: "cv-bar" },
      h("p", {}, "The same in Python"),
      h("button", { onclick }, "Copy"),
    ),
    h("pre", { tabindex: 0 }, h("code", {}, tokens)),
  );
}
