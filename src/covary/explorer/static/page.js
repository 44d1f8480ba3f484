// The browser's host: events and scenes travel over a WebSocket, which is reopened if it closes.
import { mount } from "./app.js";
import { stored, store, Work } from "./work.js";

const RETRY_MS = 500;
const STOPPED = "The server has stopped. Run covary explore again, and this page will carry on.";
const REFUSED = "Open the whole address that covary explore printed, with its token.";

const work = new Work();
let token = new URLSearchParams(location.search).get("token");
let socket, asked, address;

const explorer = mount(document.querySelector("main"), (event) => {
  asked = event;
  socket.send(JSON.stringify(event));
});

// The key is sent only to a server that knows it, as another account may have taken the port.
async function secret() {
  const [key, challenge] = [stored("key"), crypto.randomUUID()];
  const proofs = await (await fetch(`proofs?challenge=${challenge}`)).text();
  const digest = await crypto.subtle.digest(
    "SHA-256",
    new TextEncoder().encode(`${challenge}:${key}`),
  );
  const proof = [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0"));
  return key && proofs.includes(proof.join("")) ? key : token;
}

async function connect() {
  const credential = await secret().catch(() => undefined);
  if (!credential) return retry(credential === undefined ? STOPPED : REFUSED);
  socket = new WebSocket(`ws://${location.host}/events?token=${encodeURIComponent(credential)}`);
  socket.onopen = () => socket.send(JSON.stringify({ id: "show" }));
  socket.onclose = () => retry(token ? REFUSED : STOPPED);
  socket.onmessage = ({ data }) => {
    const scene = JSON.parse(data);
    if (scene.greeting) greeted(scene.greeting);
    else answered(scene);
  };
}

function retry(reason) {
  explorer.stop(reason);
  setTimeout(connect, RETRY_MS);
}

function greeted({ token: current, key, source }) {
  store("key", key);
  [token, address] = [null, `/?token=${current}`];
  explorer.resume("restore", work.toRestore(source, location.hash.slice(1)));
}

function answered(scene) {
  const event = asked;
  work.save(event, scene);
  explorer.receive(scene);
  if (asked !== event) return; // another is on its way
  // Each view is an entry in the history, so that Back goes to the one before.
  const hash = `#${scene.view}`;
  if (location.hash !== hash && event.id !== "restore") history.pushState(null, "", address + hash);
  else if (!location.href.endsWith(address + hash)) history.replaceState(null, "", address + hash);
}

addEventListener("popstate", () => explorer.emit("view", location.hash.slice(1)));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  explorer.upload("open", event.dataTransfer.files);
});
connect();
