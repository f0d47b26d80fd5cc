"""Ports and processes of a workspace. test_demo.py covers the death of its owner."""

import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from scheduler.sandbox.workspace import Workspace
from tests.support.objects import node
from tests.support.waiting import holds_for, wait_until


def test_a_reserved_port_can_be_listened_on_but_is_given_to_nobody_else():
    with Workspace() as first, Workspace() as second:
        ports = [workspace.reserve_port() for workspace in (first, second) for _ in range(400)]
        assert len(set(ports)) == len(ports)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", ports[0]))
        with socket.create_server(("127.0.0.1", ports[0])):
            socket.create_connection(("127.0.0.1", ports[0])).close()


def test_a_process_outlives_the_thread_that_started_it_and_its_children_end_with_the_workspace():
    with Workspace() as workspace:
        with ThreadPoolExecutor(1) as pool:
            shell = pool.submit(workspace.start, "shell", ["sh", "-c", "sleep 600 & wait"]).result()
        [child] = wait_until(psutil.Process(shell.pid).children)
        holds_for(0.2, lambda: shell.popen.poll() is None)
    wait_until(lambda: not any(p == child and p.info["cmdline"] for p in psutil.process_iter(["cmdline"])))
    assert not workspace.folder.exists()


def test_data_survives_a_restart_and_can_seed_another_control_plane(start_cluster, tmp_path):
    first = start_cluster()
    uid = first.create(node("n1"))["metadata"]["uid"]
    first.plane.restart_apiserver()
    assert first.get("node", "n1")["metadata"]["uid"] == uid
    listening = [
        connection.laddr.ip
        for server in (first.plane.etcd, first.plane.apiserver)
        for connection in psutil.Process(server.pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert set(listening) == {"127.0.0.1"}

    first.plane.save_etcd_data(tmp_path / "data")
    assert start_cluster(etcd_data=tmp_path / "data").get("node", "n1")["metadata"]["uid"] == uid
