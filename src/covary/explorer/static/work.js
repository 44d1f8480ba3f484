// A page's work, as the events that would do it again. It lasts as long as the tab.

export const stored = (name) => JSON.parse(sessionStorage.getItem(name));

export function store(name, value) {
  try {
    sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    sessionStorage.removeItem(name); // a file too large to keep here is still kept by the server
  }
}

export class Work {
  settings = stored("settings") ?? {}; // of each view
  uploads = stored("uploads") ?? [];

  save({ id, value }, { view, settings, message }) {
    store("settings", Object.assign(this.settings, { [view]: settings }));
    if (message || !["open", "attach"].includes(id)) return;
    this.uploads = [...(id === "open" ? [] : this.uploads), [id, value]];
    store("uploads", this.uploads);
  }

  // `source` is the file that the server was started on. A new one replaces the page's own.
  toRestore(source, shown) {
    if (source && source !== stored("source")) {
      delete this.settings.data;
      store("uploads", (this.uploads = []));
      if (stored("settings")) shown = "data";
    }
    store("source", source);
    const views = Object.entries(this.settings).map(([view, events]) => [
      ["view", view],
      ...events,
    ]);
    return [this.uploads, ...views, shown ? [["view", shown]] : []];
  }
}
