// The browser's host: events and scenes travel over a WebSocket.
import { mount } from "./app.js";

const socket = new WebSocket(`ws://${location.host}/events`);
const explorer = mount(document.querySelector("main"), (text) => socket.send(text));

socket.onopen = () => explorer.emit("show");
socket.onmessage = ({ data }) => explorer.receive(data);
socket.onclose = () =>
  explorer.stop(
    "The server has stopped. Run covary explore again, and open the address it prints.",
  );
