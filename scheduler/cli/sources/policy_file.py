"""Reads the file that `--policy` names."""

from collections.abc import Mapping
from pathlib import Path

from scheduler.cli import output
from scheduler.files.documents import Document, read_documents
from scheduler.files.repeats import Repeats, hides_an_object
from scheduler.model.errors import UserError
from scheduler.model.policy import Policy
from scheduler.model.policy_document import PolicyError, parse_policy
from scheduler.model.policy_schema import KIND


def read_policy(path: str | Path) -> Policy:
    """The one policy in a file, which may also hold objects of other kinds."""
    documents = [item for document in read_documents(path) for item in _unlisted(document)]
    for each in documents:
        Repeats(each).refuse(each.value, hides_an_object)
    # A lone document is checked whatever it claims to be, so that a misspelt kind gets advice.
    policies = documents if len(documents) == 1 else [each for each in documents if _may_be_policy(each)]
    if not policies:
        raise UserError(f"{path} holds no {KIND}")
    if len(policies) > 1:
        places = ", ".join(each.where for each in policies[:5])
        raise UserError(f"{path} holds {len(policies)} policies ({places}); keep the one to use")
    repeats = Repeats(policies[0])
    repeats.refuse(policies[0].value, lambda path: True)
    for warning in repeats.warnings(policies[0].value):
        output.warn(warning)
    try:
        return parse_policy(policies[0].value)
    except PolicyError as error:
        raise UserError(
            "\n  ".join([f"{policies[0].where}: not a valid {KIND}:", *error.problems])
        ) from error


def _unlisted(document: Document) -> list[Document]:
    """`kubectl get` without a name wraps what it finds in a List."""
    match document.value:
        case {"kind": "List" | "SchedulingPolicyList", "items": list(items)}:
            return [document._replace(value=item) for item in items]
    return [document]


def _may_be_policy(document: Document) -> bool:
    """A piece with no kind counts: a stray `---` must not cut a policy's spec off in silence."""
    return not isinstance(document.value, Mapping) or document.value.get("kind", KIND) == KIND
