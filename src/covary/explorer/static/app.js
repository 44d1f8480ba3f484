// The explorer in an element: sends events one at a time, and draws the scenes that answer them.
import { patch } from "./dom.js";
import { layout } from "./layout.js";

const FRAME_MS = 50;

export function mount(host, send) {
  const root = host.appendChild(document.createElement("div"));
  root.className = "covary tex2jax_ignore mathjax_ignore";
  const queue = [];
  let scene, stopped, waiting, width;

  function emit(id, value) {
    // While an answer is awaited, only the latest place of a drag is worth sending.
    if (queue.at(-1)?.id === id && (value !== undefined || id === "tick")) queue.pop();
    queue.push({ id, value });
    flush();
  }

  function flush() {
    if (!waiting && !stopped && queue.length) {
      waiting = true;
      send(JSON.stringify(queue.shift()));
    }
    root.setAttribute("aria-busy", Boolean(waiting));
  }

  function draw() {
    patch(root, layout(scene, { emit, stopped, width, message: scene?.message }));
    const measured = root.querySelector(".cv-picture")?.clientWidth;
    if (measured && measured !== width) {
      width = measured;
      draw();
    }
  }

  const resizes = new ResizeObserver(() => requestAnimationFrame(draw));
  resizes.observe(root);
  const clock = setInterval(() => scene?.playing && !waiting && emit("tick"), FRAME_MS);

  return {
    emit,
    receive(text) {
      [scene, stopped, waiting] = [JSON.parse(text), undefined, false];
      flush();
      draw();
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
