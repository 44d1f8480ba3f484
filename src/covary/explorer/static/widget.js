// The notebook's host: events go to the kernel as messages, and scenes come back as a trait.
import { mount } from "./app.js";

const PATIENCE_MS = 4000;
const SILENT = "The kernel is busy or has stopped. If it was restarted, run this cell again.";

export default {
  render({ model, el }) {
    let timer;
    const explorer = mount(el, (event) => {
      timer = setTimeout(() => explorer.stop(SILENT), PATIENCE_MS);
      model.send(JSON.stringify(event));
    });
    const receive = () => {
      clearTimeout(timer);
      explorer.receive(JSON.parse(model.get("scene")));
    };
    // Arrows and Enter belong to the controls here, and not to the notebook's cells.
    el.dataset.lmSuppressShortcuts = "true";
    el.onkeydown = el.onkeypress = (event) => event.stopPropagation();
    model.on("change:scene", receive);
    receive();
    return () => {
      clearTimeout(timer);
      model.off("change:scene", receive);
      explorer.unmount();
    };
  },
};
