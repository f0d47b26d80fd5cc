// What is chosen. It lives in the URL's fragment, so a view can be reloaded, linked to and gone back to.

const KINDS = ["node", "pod", "budget"];
export const NOTHING_OPEN = Object.fromEntries(KINDS.map((kind) => [kind, ""]));
const DEFAULTS = {
  resource: "cpu",
  measure: "requests",
  group: "topology.kubernetes.io/zone",
  sort: "",
  find: "",
  order: "",
  ...NOTHING_OPEN,
};

export const view = { ...DEFAULTS };
let onChange;

export const openKind = () => KINDS.find((kind) => view[kind]);

export function followView(listener) {
  onChange = listener;
  window.addEventListener("popstate", readFragment);
  readFragment();
}

// Another panel is a step that Back undoes. So is any change with `isStep`.
export function choose(changes, isStep = KINDS.some((kind) => (changes[kind] ?? view[kind]) !== view[kind])) {
  Object.assign(view, changes);
  const chosen = Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name]);
  history[isStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(chosen)}`);
  onChange();
}

function readFragment() {
  const written = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(DEFAULTS)) view[name] = written.get(name) ?? value;
  onChange();
}
