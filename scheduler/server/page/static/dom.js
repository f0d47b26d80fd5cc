// Building blocks. Text enters the page only as text nodes, and the page's policy forbids any other way.

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

const drawn = new WeakMap();

// Redraws only when the data has changed, and gives the keyboard back to the control that had it.
export function draw(container, data, build) {
  const text = JSON.stringify(data);
  if (drawn.get(container) === text) return;
  drawn.set(container, text);
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...present([build(data)]));
  if (focused) focusKey(container, focused);
}

export function focusKey(container, key) {
  const control = container.querySelector(`[data-key="${CSS.escape(key)}"]`);
  control?.focus({ preventScroll: true });
  return Boolean(control);
}

// A button that opens a node or a pod. One listener in main.js serves them all.
export function opener(kind, name, attributes, ...children) {
  const data = { type: "button", "data-kind": kind, "data-name": name, "data-key": `${kind} ${name}` };
  return el("button", { ...data, ...attributes }, children);
}

export const link = (kind, name) => opener(kind, name, { class: "link" }, name);

export const tag = (text, tone = "") => el("span", { class: `tag ${tone}` }, text);

// Later layers lie on top. `whole` is marked with a line when some layer goes past it.
export function bar(whole, layers) {
  const span = Math.max(whole, ...Object.values(layers), 1);
  const part = (name, amount) => {
    const element = el("i", { class: name });
    element.style.width = `${(100 * amount) / span}%`;
    return element;
  };
  const parts = Object.entries(layers).map(([name, amount]) => part(name, amount));
  return el("span", { class: "bar", "aria-hidden": "true" }, parts, span > whole && part("line", whole));
}
