"""Files are read as the real kubectl reads them."""

import json
import os
import random
import subprocess

import pytest

from scheduler.files.documents import read_documents
from scheduler.files.unrendered import Kustomization
from scheduler.model.errors import UserError
from scheduler.sandbox.binaries import program

SCALARS = """y Y n N yes No ON oFF tRUE ~ null Null nULL 1e1 1E+3 1234e56 1e400 .5 -.5e1 1. 1.e2 . +1 -0 010
    089 0o17 0O17 0x1F 0X1f -0x1 0b11 -0b11 0x 0b2 1_000 _1 1_ ._5 .5_0 1:30 2024-01-02 2024-01-02T03:04:05Z =
    1.2.3 500m 1Gi 1e3m 9223372036854775807 18446744073709551615 18446744073709551616 0.1 '1' "y" .iNF"""
STRUCTURES = [
    "{cpu: 1, <<: *big}",
    "{<<: *big, cpu: 1}",
    "{<<: [*big, {cpu: 2, gpu: 1}]}",
    "{<<: *big, <<: {cpu: 2}}",
    "{a: 1, a: 2}",
    "{a: {b: 1}, a: {c: 2}}",
    "{on: 1, n: 2, 010: 3, 1.50: 4, 1e3: 5, 'y': 6}",
    "[!!str 1, !!int '2', !!float 3, !!bool y]",
]


def test_every_value_is_what_kubectl_would_send(tmp_path):
    chance = random.Random(0)
    made_up = {"".join(chance.choices("0011789+-._eExob", k=chance.randint(1, 5))) for _ in range(3000)}
    values = [*STRUCTURES, *(f"[{each} ]" for each in [*SCALARS.split(), *sorted(made_up)] if each != "-")]
    file = tmp_path / "values.yaml"
    head = "apiVersion: example.com/v1\nkind: Values\nmetadata: {name: v}\n"
    head += "big: &big {cpu: 8, memory: 1}\nvalues:\n"
    file.write_text(head + "".join(f"- {each}\n" for each in values))
    command = [program("kubectl"), "label", "--local", "-f", file, "a=b", "-o", "json"]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["values"]
    ours = read_documents(file)[0].value["values"]

    def comparable(value):
        """JSON has one kind of number, and kubectl holds the largest as floats."""
        return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True).replace(
            "-0.0", "0.0"
        )

    readings = zip(values, map(comparable, ours), map(comparable, theirs), strict=True)
    assert [each for each in readings if each[1] != each[2]] == []


@pytest.fixture
def overlay(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{program('kubectl').parent}{os.pathsep}{os.environ['PATH']}")
    files = {
        "base/kustomization.yaml": "resources: [web.yaml]",
        "base/web.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {}}",
        "-prod/kustomization.yml": "resources: [../base]\nreplicas: [{name: web, count: 10}]",
        "chart/Chart.yaml": "name: web",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


def test_a_kustomization_is_rendered(overlay, monkeypatch):
    assert [each.value["spec"] for each in read_documents(Kustomization("-prod"))] == [{"replicas": 10}]
    with pytest.raises(UserError, match=r"`kubectl kustomize` failed on chart: .*kustomization"):
        read_documents(Kustomization("chart"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="needs kubectl or kustomize"):
        read_documents(Kustomization("base"))


@pytest.mark.parametrize(
    "path, advice",
    [
        ("base", "-k base"),
        ("base/kustomization.yaml", "-k base"),
        (".", "-k -prod"),
        ("chart", "helm template chart"),
    ],
)
def test_what_is_not_rendered_is_refused(overlay, path, advice):
    with pytest.raises(UserError, match=advice):
        read_documents(path)
