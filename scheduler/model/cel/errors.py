"""Why a selector has no answer."""


class SelectorError(Exception):
    """Its text is the cause, fit for a pod's message."""


def lacking(what: str) -> SelectorError:
    return SelectorError(f"the selector uses {what}, which Loadline lacks")


def too_costly(why: str) -> SelectorError:
    return SelectorError(f"the selector is too costly to evaluate: {why}")


def too_deep() -> SelectorError:
    return SelectorError("the selector is nested too deep")


def no_overload() -> SelectorError:
    return SelectorError("no such overload")
