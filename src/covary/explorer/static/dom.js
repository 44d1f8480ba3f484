// Describes elements as plain objects, and patches the page to match them.
// Elements are kept, so focus and drags survive. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";

export function h(tag, attributes = {}, ...children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  return { tag, attributes, children: shown };
}

export function patch(parent, children) {
  const spare = new Map([...parent.childNodes].map((node) => [node.covaryKey, node]));
  const nodes = children.map((child, i) => {
    const key = `${child.tag}:${child.attributes?.key ?? i}`;
    const node = spare.get(key) ?? Object.assign(create(parent, child.tag), { covaryKey: key });
    spare.delete(key);
    if (child.tag) update(node, child);
    else if (node.data !== String(child)) node.data = child;
    return node;
  });
  for (const node of spare.values()) node.remove();
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function create(parent, tag) {
  if (!tag) return document.createTextNode("");
  const drawn = tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, { attributes, children }) {
  const before = node.covaryAttributes ?? {};
  node.covaryAttributes = attributes;
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name === "key" || name === "value" || value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") node.style.cssText = value ?? "";
    else if (value === undefined) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patch(node, children);
  if ("value" in attributes && !isBeingEdited(node, before)) node.value = attributes.value ?? "";
}

// A scene that arrives late must not undo what is being typed or slid, or hide what was refused.
function isBeingEdited(node, before) {
  if (node.covaryAttributes["aria-invalid"]) return true;
  if (!node.matches("input:focus")) return false;
  return node.type === "range" || before.value === node.covaryAttributes.value;
}
