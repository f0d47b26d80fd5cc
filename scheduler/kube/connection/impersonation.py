"""The headers that ask the API server to treat each call as another user's."""

from urllib.parse import quote

from scheduler.kube.connection.kubeconfig import User
from scheduler.kube.connection.problems import Unusable
from scheduler.kube.connection.target import Target

Headers = tuple[tuple[str, str], ...]


def impersonation(user: User, target: Target) -> Headers:
    """Each flag replaces its own field of the kubeconfig, and leaves the others."""
    # An unset variable in a script must not give the base user's full rights.
    if "" in (target.as_user, target.as_uid, *target.as_groups):
        raise Unusable("--as, --as-group and --as-uid cannot be empty")
    name, uid = target.as_user or user.as_user, target.as_uid or user.as_uid
    headers = [("Impersonate-Uid", uid)] if uid else []
    headers += [("Impersonate-Group", group) for group in target.as_groups or user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if name:
        headers.insert(0, ("Impersonate-User", name))
    elif headers:
        raise Unusable("a group, UID or extra field needs a user too: set `as`, or pass --as")
    for header, value in headers:
        if not (value.strip() and value.isprintable()):
            raise Unusable(f"{header} would be blank, or hold a line break or another control character")
    return tuple(headers)
