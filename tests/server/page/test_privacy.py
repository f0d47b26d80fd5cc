"""The page shows nothing to whoever lacks its link."""

import re
import stat
from pathlib import Path

import pytest
import urllib3
from playwright.sync_api import expect

from tests.server.page.locators import cells, visit
from tests.support.objects import node
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def ui(module_cluster, start_ui):
    module_cluster.create(node("private-node"))
    return start_ui(module_cluster.kubeconfig)


@pytest.mark.parametrize(
    "path", ["cluster", "node?name=private-node", "pod?name=a", "budget?name=a", "other"]
)
@pytest.mark.parametrize("offered", ["", "Bearer ", "Bearer null", "Bearer é", "Bearer {}x", "{}"])
def test_no_data_without_the_secret(ui, path, offered):
    headers = {"Authorization": offered.format(ui.secret)} if offered else {}
    reply = urllib3.request("GET", f"{ui.url}api/{path}", headers=headers)
    assert (reply.status, "ETag" in reply.headers) == (401, False)
    assert b"private-node" not in reply.data


def test_the_bare_address_says_where_the_link_is_and_the_link_leaves_no_trace(page, ui):
    notice = page.get_by_text("printed in the terminal")
    for address in (ui.url, f"{ui.url}?token=old"):
        page.goto(address)
        expect(notice).to_be_visible()
        assert "private-node" not in page.content()
    visit(page, ui, "node=private-node")
    expect(notice).to_be_hidden()
    assert (page.url, page.context.cookies()) == (f"{ui.url}#node=private-node", [])
    # A link of an earlier start does not lock a browser that has the new one.
    for address in (ui.url, f"{ui.url}?token=old"):
        page.goto(address)
        expect(cells(page)).to_have_count(1)


def test_the_browser_is_opened_with_no_secret_on_its_command_line(
    page, ui, module_cluster, start_ui, tmp_path
):
    (tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    (tmp_path / "browser").chmod(0o755)
    opening = start_ui(module_cluster.kubeconfig, "--browser", env={"BROWSER": str(tmp_path / "browser")})
    arguments = wait_until(lambda: (tmp_path / "arguments").exists() and (tmp_path / "arguments").read_text())
    file = Path(re.fullmatch(r"file://(\S+)\n", arguments)[1])
    assert opening.secret not in arguments and opening.secret != ui.secret
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    page.goto(file.as_uri())
    expect(cells(page)).to_have_count(1)
    opening.process.popen.terminate()
    assert opening.process.popen.wait(60) == 0 and not file.exists()
