"""How soon the page shows the map, and a match of Find, in a real browser."""

import re
import shutil
import time
from dataclasses import dataclass

import psutil
from playwright.sync_api import sync_playwright

from tests.support.waiting import wait_until

_TIMEOUT = 600
_IDLE_PERCENT = 20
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
        # A browser goes on starting for a second or so, which is not the page's time.
        wait_until(lambda: psutil.cpu_percent(0.5) < _IDLE_PERCENT, "the machine to go idle")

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
