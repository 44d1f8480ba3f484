// Moves a handle by mouse, finger or keyboard.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const grips = new WeakMap();

export function draggable({ id, at }, size, emit) {
  return {
    // A finger on a handle drags it, and anywhere else scrolls the page.
    ontouchstart: (event) => event.preventDefault(),
    onpointerdown({ currentTarget: node, pointerId, clientX, clientY }) {
      node.setPointerCapture(pointerId);
      document.activeElement?.closest("input")?.blur(); // a touch would leave a box half edited
      grips.set(node, { at, clientX, clientY });
    },
    onpointermove({ currentTarget: node, pointerId, clientX, clientY }) {
      if (!node.hasPointerCapture(pointerId)) return;
      const grip = grips.get(node);
      const [right, down] = [clientX - grip.clientX, clientY - grip.clientY];
      if (right || down) emit(id, [grip.at[0] + right / size, grip.at[1] - down / size]);
    },
    onkeydown(event) {
      const direction = ARROWS[event.key];
      if (!direction) return;
      event.preventDefault();
      const step = event.shiftKey ? 0.05 : 0.01;
      emit(
        id,
        at.map((share, axis) => share + step * direction[axis]),
      );
    },
  };
}
