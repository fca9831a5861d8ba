"""A change may not pass by changing the eval. What it changed is listed, and what could not be applied is not `ok`."""

from collections.abc import Iterator

from markscheme.core.jsontext import as_text
from markscheme.core.results import Reason, inconclusive, noted
from markscheme.core.text import counted, listed, shorten
from markscheme.gate.gating import Gating

ORDER = 60


def check(gating: Gating) -> Iterator[Reason]:
    for key, reason in gating.accepted.items():
        yield noted("note", f"Accepted loss: {key} ({shorten(reason, 300)}).", accepted=key)
    if spent := [key for key in gating.settings.accept if key not in gating.accepted]:
        said = f"The baseline had these entries of `gate.accept` too, so they excuse nothing now: {listed(spent)}."
        yield noted("note", f"{said} Delete them, or give a new reason to accept a further loss.")
    since = gating.plan.since
    if not since:
        return
    if since.unpaired and not gating.comparer:
        said = f"`{gating.run.variant}` is new since {since.ref}, and may be a new name for {listed(since.unpaired)}."
        yield inconclusive("missing", said, "Rename one variant at a time, so that it can be compared with itself.")
    for key, why in since.unusable.items():
        if key not in gating.accepted:
            what = f"grader `{key.removeprefix('metric:')}`" if key.startswith("metric:") else f"`{key}`"
            said = f"The {what} of {since.ref} should still apply to this change, but cannot be used: {why}"
            yield inconclusive("missing", said, f"To go on without it, add the key `{key}` to `gate.accept`.")

    for kind, cases in (("deleted", since.deleted), ("edited", since.edited), ("added", since.added)):
        if cases:
            verb = "was" if len(cases) == 1 else "were"
            said = f"Since {since.ref}, {counted(len(cases), 'case')} {verb} {kind}: {listed(cases, 20)}."
            yield noted("note", said, **{kind: cases})
    for grader, change in since.graders.items():
        yield noted("note", f"Since {since.ref}, the grader `{grader}` was {change}.", grader=grader)
    for setting, values in since.settings.items():
        was, now = ("unset" if value is None else shorten(as_text(value)) for value in values)
        yield noted("note", f"Since {since.ref}, `{setting}` changed from {was} to {now}.", setting=setting)
    if since.kept_cases or since.kept_metrics or since.is_loosened:
        said = "What a change deletes or loosens still applies to that change."
        yield noted("note", f"{said} To allow a loss, add it to `gate.accept`.")
