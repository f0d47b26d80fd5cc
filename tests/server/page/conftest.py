"""`loadline ui` as a subprocess, and Chromium to look at it."""

import os
import re
import shutil
from typing import NamedTuple

import pytest
from playwright.sync_api import expect, sync_playwright

from scheduler.sandbox.workspace import Process, Workspace
from tests.support.loadline import LOADLINE

_PATIENCE_MS = 60_000


class Ui(NamedTuple):
    process: Process
    port: int
    url: str
    secret: str

    @property
    def link(self):
        return f"{self.url}?token={self.secret}"


@pytest.fixture(scope="module")
def start_ui():
    """Starts `loadline ui`, for the length of the module. A traceback in its log fails the module."""
    started = []
    with Workspace() as workspace:

        def start(kubeconfig, *flags, ready=True, env=None):
            port = workspace.reserve_port()
            arguments = [f"--kubeconfig={kubeconfig}", f"--listen=127.0.0.1:{port}", "--no-browser", *flags]
            process, url = (
                workspace.start("ui", [*LOADLINE, "ui", *arguments], env=env),
                f"http://127.0.0.1:{port}/",
            )
            started.append(process)
            if not ready:
                return Ui(process, port, url, "")
            process.wait_for(lambda: "Press Ctrl-C" in process.log(), "serve the page")
            return Ui(process, port, url, process.log().split(f"Serving {url}?token=")[1].split()[0])

        yield start
        for process in started:
            assert "Traceback" not in process.log(), process.log()


# Not for the session: while Playwright runs, this thread has an event loop, and `asyncio.run` fails.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        give_up = pytest.fail if os.environ.get("LOADLINE_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("the page's tests need `chromium` on the PATH: the README says how to install it")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A script error, a breach of the content policy, or a request to another host fails the test."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 860}), []
    page.set_default_timeout(_PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "console", lambda message: re.search("net::ERR|of 401", message.text) or faults.append(message.text)
    )
    own = ("http://127.0.0.1:", "file://")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert not faults
