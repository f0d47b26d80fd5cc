"""How soon the page shows the map, and a match of Find, in a real browser."""

import re
import shutil
import time
from dataclasses import dataclass

from playwright.sync_api import sync_playwright

_TIMEOUT = 600
# Two frames, since the first one's callback runs before it is painted.
_PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@dataclass(frozen=True)
class PageTimes:
    map_s: float
    find_s: float


def measure_page(plane, nodes, command):
    listen = f"--listen=127.0.0.1:{plane.workspace.reserve_port()}"
    ui = plane.workspace.start(
        "ui", [*command, "ui", f"--kubeconfig={plane.kubeconfig}", listen, "--no-browser"]
    )
    ui.wait_for(lambda: "Press Ctrl-C" in ui.log(), "serve the page", _TIMEOUT)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def seconds(act, condition):
            began = time.monotonic()
            act()
            page.wait_for_function(f"() => {condition}")
            page.evaluate(_PAINTED)
            return time.monotonic() - began

        link = re.search(r"Serving (\S+)", ui.log())[1]
        cells = f"document.querySelectorAll('#map [role=option]').length === {nodes}"
        match = "document.querySelector('#hits [data-name=\"placed/placed-0000007\"]')"
        return PageTimes(
            seconds(lambda: page.goto(link, wait_until="commit"), cells),
            seconds(lambda: page.fill("#find", "placed-0000007"), match),
        )
