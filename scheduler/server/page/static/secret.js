// The link's secret. It is kept for this address and port alone, and out of the address bar.

import { byId } from "./dom.js";

const offered = new URLSearchParams(location.search).get("token");
if (offered) history.replaceState(null, "", `/${location.hash}`);

// A link's secret is stored only once it has worked, so that an old link locks no other tab.
let untried = offered;

export const authorization = () => ({ Authorization: `Bearer ${untried ?? localStorage.getItem("secret")}` });

export function secretWas(accepted) {
  if (accepted && untried) localStorage.setItem("secret", untried);
  untried = null;
  byId("locked").hidden = accepted;
}
