// Makes and updates elements. Text enters the page only as text nodes, and its policy forbids any other way.

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

// Changes only what differs, so that the focus and selected text outlive an update.
export const draw = (container, ...children) => update(container, el("div", {}, children));

// An element with a `data-key` is matched by that, and any other by its kind and its place.
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.className ?? ""}`;

function update(parent, wanted) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    if (!spare.has(identity(child))) spare.set(identity(child), []);
    spare.get(identity(child)).push(child);
  }
  const children = [...wanted.childNodes].map((child) => {
    const old = spare.get(identity(child))?.shift();
    if (old && !old.isEqualNode(child)) amend(old, child);
    return old ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  const focused = document.activeElement;
  children.forEach((child, index) => {
    if (parent.childNodes[index] !== child) parent.insertBefore(child, parent.childNodes[index] ?? null);
  });
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function amend(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) return amendText(old, wanted.data);
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    // The page's policy allows a style only through its object.
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  update(old, wanted);
}

// A selection in the unchanged start or end of the text stays.
function amendText(node, text) {
  const shorter = Math.min(node.length, text.length);
  let [start, end] = [0, 0];
  while (start < shorter && node.data[start] === text[start]) start++;
  while (start + end < shorter && node.data.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, node.length - start - end, text.slice(start, text.length - end));
}
