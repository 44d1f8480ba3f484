// The explorer in an element: sends events one at a time, and draws the scenes that answer them.
import { patch } from "./dom.js";
import { encode, FILE_EVENTS, save } from "./files.js";
import { layout } from "./layout.js";

const FRAME_MS = 50;

export function mount(host, send) {
  const root = host.appendChild(document.createElement("div"));
  root.className = "covary tex2jax_ignore mathjax_ignore";
  const [queue, widths] = [[], {}];
  let scene, stopped, awaited;

  function emit(id, value) {
    // While an answer is awaited, only the latest place of a drag is worth sending.
    if (queue.at(-1)?.id === id && (value !== undefined || id === "tick")) queue.pop();
    queue.push({ id, value });
    flush();
    if (FILE_EVENTS.includes(id)) draw(); // to show that it is being worked on
  }

  async function upload(id, [...files]) {
    if (!files.length) return;
    try {
      const { most, refusal } = scene.uploads;
      if (files.reduce((sum, file) => sum + file.size, 0) > most) throw new Error(refusal);
      emit(id, await Promise.all(files.map(encode)));
    } catch (error) {
      scene.message = { id, text: error.message };
      draw();
    }
  }

  function flush() {
    if (!awaited && !stopped && queue.length) {
      awaited = queue[0].id;
      send(queue.shift());
    }
    root.setAttribute("aria-busy", Boolean(awaited));
  }

  function draw() {
    patch(root, layout(scene, { emit, upload, stopped, awaited, widths, message: scene?.message }));
    const measured = ["picture", "numbers"].map((name) => [
      name,
      root.querySelector(`.cv-${name}`)?.offsetWidth,
    ]);
    if (measured.some(([name, width]) => width && width !== widths[name])) {
      Object.assign(widths, Object.fromEntries(measured));
      draw();
    }
  }

  const resizes = new ResizeObserver(() => requestAnimationFrame(draw));
  resizes.observe(root);
  const clock = setInterval(() => scene?.playing && !awaited && !stopped && emit("tick"), FRAME_MS);

  return {
    emit,
    upload,
    receive(answer) {
      [scene, stopped, awaited] = [answer, undefined, undefined];
      if (scene.download) save(scene.download);
      flush();
      draw();
    },
    // Start again with this event, as after a new connection.
    resume(id, value) {
      [stopped, awaited, queue.length] = [undefined, undefined, 0];
      emit(id, value);
    },
    stop(reason) {
      stopped = reason;
      draw();
    },
    unmount() {
      clearInterval(clock);
      resizes.disconnect();
      root.remove();
    },
  };
}
