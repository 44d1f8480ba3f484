// The file in "Your data": its name and notes, and opening and downloading.
import { h } from "./dom.js";
import { refusal } from "./controls.js";

export const FILE_EVENTS = ["open", "attach", "download"];

export function fileCard({ name, notes, fills, attaches }, uploads, ui) {
  const chooser = (id, label) => {
    const onchange = async ({ target }) => {
      await ui.upload(id, target.files);
      target.value = ""; // so that the same file can be chosen again, once it is corrected
    };
    const input = h("input", { type: "file", multiple: "", "data-id": id, onchange });
    return h("label", { key: id, class: "cv-chooser" }, label, input);
  };
  const download = { key: "download", "data-id": "download", onclick: () => ui.emit("download") };
  const advice = uploads && `Drop a table or a saved model of up to ${uploads.most / 1e6} MB here.`;
  return h(
    "section",
    { key: "file", class: "cv-file", "aria-label": "File" },
    h(
      "div",
      { class: "cv-bar" },
      h("h3", {}, name),
      h("p", { role: "status" }, FILE_EVENTS.includes(ui.awaited) ? "Working…" : advice),
      uploads && chooser("open", "Open a file"),
      attaches && chooser("attach", "Add its table"),
      fills && h("button", download, "Download filled table"),
    ),
    notes.length > 0 &&
      h(
        "ul",
        {},
        notes.map((note) => h("li", {}, note)),
      ),
    FILE_EVENTS.includes(ui.message?.id) && refusal(ui.message),
  );
}

// The name and the content of a file, in base64.
export function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve([file.name, reader.result.split(",")[1] ?? ""]);
    reader.onerror = () => reject(new Error(`Cannot read ${file.name}. Choose a file.`));
    reader.readAsDataURL(file);
  });
}

export function save({ name, content }) {
  const text = atob(content);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const href = URL.createObjectURL(new Blob([bytes]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
