"""Reading bytes into values: the ways people save a file, and the limits."""

import json

import pytest

from scheduler.files.documents import MAX_BYTES, read_documents
from scheduler.model.errors import UserError

VALUE = {"kind": "Pod", "labels": {"team": "é"}, "cpu": 0.5, "args": [1, True, None]}
YAML = "kind: Pod\nlabels:\n  team: é\ncpu: 0.5\nargs: [1, true, ~]\n"
JSON = json.dumps(VALUE, indent=2, ensure_ascii=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="input.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_documents(tmp_path / name)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "encoding, mark", [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")]
)
@pytest.mark.parametrize(
    "text, name", [(YAML, "a.yaml"), (JSON, "a.json"), (JSON, "a.yaml"), (YAML, "a.json")]
)
def test_encodings_and_line_ends_change_nothing(read, text, name, encoding, mark, newline):
    content = (mark + text.replace("\n", newline)).encode(encoding)
    assert [each.value for each in read(content, name)] == [VALUE]


READINGS = {
    "empty": ("", []),
    "empty documents": ("---\n# Source: a\n---\na: 1\n---\n...\n---\nb: 2\n", [{"a": 1}, {"b": 2}]),
    "JSON from jq": ('{"a": 1}\n{"b": 2}\n', [{"a": 1}, {"b": 2}]),
    "JSON between dashes": ('{"a": 1}\n---\n{"b": 2}\n', [{"a": 1}, {"b": 2}]),
    "alias": ("a: &x [1]\nb: *x", [{"a": [1], "b": [1]}]),
    "dates, times and = stay text": ("[2024-01-02, 1:30, =]", [["2024-01-02", "1:30", "="]]),
    "keys are text": ("a: 1\n80: 2", [{"a": 1, "80": 2}]),
    "an endless number is text": ("a: " + "9" * 10_000, [{"a": "9" * 10_000}]),
    "tags": ("[!!str 1, !!int '2', !Ref x]", [["1", 2, "x"]]),
}


@pytest.mark.parametrize("text, values", READINGS.values(), ids=READINGS)
def test_values(read, text, values):
    assert [each.value for each in read(text)] == values


def test_documents_know_their_lines(read):
    assert [each.line for each in read("a: 1\n---\n# note\nb: 2\n")] == [1, 4]
    assert [each.line for each in read('{\n"a": 1}\n\n{"b": 2}')] == [1, 4]


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 30))
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
REFUSALS = {
    "tab": ("a:\n\tb: 1", ":2: not valid YAML"),
    "Latin-1": ("a: 1\nb: é x".encode("latin-1"), ":2: not UTF-8"),
    "template": ("a: {{ .Values.a }}", "yet to be rendered"),
    "deep JSON": ("[" * 101 + "]" * 101, "limit of 100 levels"),
    "very deep JSON": ("[" * 500_000, "limit of 100 levels"),
    "deep blocks": ("- " * 500_000 + "x", "limit of 100 levels"),
    "very deep flow": ("a: " + "{a: " * 500_000, "limit of 100 levels"),
    "deep by aliases": (ALIAS_CHAIN, "limit of 100 levels"),
    "wide by aliases": (LAUGHS, "limit of 1,000,000 values"),
    "alias inside its anchor": ("a: &x [*x]", "no finished anchor"),
    "an anchor of another document": ("a: &x 1\n---\nb: *x", "no finished anchor"),
    "a chart's template": ("a: 1\n{{- if .Values.b }}\nb: 2", "helm template"),
    "a wrong tag": ("a: !!int x", "cannot read"),
}


@pytest.mark.parametrize("content, message", REFUSALS.values(), ids=REFUSALS)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(UserError, match=r"input\.yaml") as caught:
        read(content)
    assert message in str(caught.value)


@pytest.mark.parametrize("text", ["[" * 100 + "]" * 100, "- " * 100 + "x"])
def test_nesting_up_to_the_limit_is_read(read, text):
    assert len(read(text)) == 1


def test_cut_off_json_is_called_json(read):
    with pytest.raises(UserError, match=r"a\.json:4: not valid JSON"):
        read(JSON[:40], "a.json")


def test_a_comment_in_json_is_not_blamed_on_yaml(read):
    with pytest.raises(UserError, match=r"a\.json:1: not valid JSON"):
        read("// exported\n" + JSON, "a.json")


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big.yaml").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UserError, match="limit of 128 MiB"):
        read_documents(tmp_path / "big.yaml")


def test_a_folder_gives_its_manifests_in_name_order(tmp_path):
    for name in ("b.yml", "a.json", "c/d.YAML", "README.md", ".git/e.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(name))
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [each.value for each in read_documents(tmp_path)] == ["a.json", "b.yml", "c/d.YAML"]


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(UserError, match=r"nothing\.yaml: No such file"):
        read_documents(tmp_path / "nothing.yaml")
    with pytest.raises(UserError, match=r"holds no \.yaml"):
        read_documents(tmp_path)
