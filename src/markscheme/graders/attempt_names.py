"""Names that expressions see of an attempt, unless the case has a field of that name."""

from collections.abc import Callable, Collection
from typing import Any

from markscheme.core.errors import Pending
from markscheme.core.traces import transcript_of
from markscheme.core.values import Attempt, Case


def _final_state(attempt: Attempt) -> Any:
    if attempt.final_state is None and not attempt.error:  # a variant that crashed fails instead
        raise Pending("missing_final_state", "The attempt has no `final_state`. Have the variant return one.")
    return attempt.final_state


def _ended(attempt: Attempt) -> str | None:
    if attempt.ended is None and not attempt.error:
        raise Pending("missing_ended", "The attempt is not a conversation or a tool loop, so it has no `ended`.")
    return attempt.ended


_READERS: dict[str, Callable[[Attempt], Any]] = {
    "transcript": transcript_of,
    "final_state": _final_state,
    "ended": _ended,
}
ATTEMPT_NAMES = frozenset(_READERS)


def attempt_names(case: Case) -> frozenset[str]:
    """Those that mean the attempt's values for this case."""
    return ATTEMPT_NAMES - case.fields.keys()


def attempt_variables(case: Case, attempt: Attempt, wanted: Collection[str]) -> dict[str, Any]:
    """Raises Pending if one that is wanted was not recorded, or cannot be read."""
    values = {name: read(attempt) for name, read in _READERS.items() if name in wanted and name not in case.fields}
    return {name: value for name, value in values.items() if value is not None}
