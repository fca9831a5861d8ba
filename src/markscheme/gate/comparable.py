"""Were two runs graded in the same way? If not, a difference between them says nothing of the variants."""

from collections.abc import Iterator, Mapping
from typing import Any

from markscheme.core.errors import NotComparable
from markscheme.core.jsontext import as_text
from markscheme.core.plan import Plan, Run

Methods = Mapping[str, list[str]]


# What 0.1.0 did not record of a judge. Its absence from such a run is no difference.
_RECORDED_SINCE = ("server", "code")


def require_same_asking(baseline: Run, today: Plan) -> None:
    """Any other difference can be removed by grading the baseline again."""
    if differences := list(asking_differences(baseline.plan, today)):
        raise NotComparable(
            f"{baseline.variant} ({baseline.id}) is not comparable with a run of today's eval: "
            f"{'; '.join(differences)}.\n{_run_again(baseline)}"
        )


def _run_again(baseline: Run) -> str:
    return f"Run the baseline again with today's settings: markscheme run --variant {baseline.variant}"


def asking_differences(old: Plan, new: Plan) -> Iterator[str]:
    if old.samples.n != new.samples.n:
        yield f"one has {old.samples.n} samples of each case, the other {new.samples.n}"
    was = old.conversation or {}
    now = new.conversation or {}
    if was.keys() & {"turns_from", "goal_from"} != now.keys() & {"turns_from", "goal_from"}:
        yield "their `conversation` settings are of different kinds, or only one has any"
        return
    for key in (key for key in was | now if was.get(key) != now.get(key)):
        values = f"was {as_text(was.get(key, 'unset'))}, then {as_text(now.get(key, 'unset'))}"
        is_digest = key.removeprefix("user.") in ("prompt", *_RECORDED_SINCE)
        name = f"the simulated user's {key[5:]}" if key.startswith("user.") else f"`conversation.{key}`"
        yield f"{name} {'changed' if is_digest else values}"


def require_comparable(baseline: Run, candidate: Run, methods: tuple[Methods, Methods] = ({}, {})) -> None:
    old = baseline.plan
    new = candidate.plan
    differences = list(grading_differences(old, new))
    reweighted = [
        f"`{name}` was weighted by {' and '.join(was)}, then by {' and '.join(now)}"
        for name in sorted(methods[0].keys() & methods[1].keys())
        if (was := methods[0][name]) != (now := methods[1][name])
    ]
    differences += reweighted
    if asked := list(asking_differences(old, new)):
        differences = differences + asked
        fix = _run_again(baseline)
    else:
        older = min(baseline, candidate, key=lambda run: run.created_at)
        fix = (
            f"Grade the stored answers under today's graders, and use the run that gives: markscheme rejudge {older.id}"
        )
        fix += " --fresh" if reweighted else ""  # or its stored replies would be weighted the same way again
    if differences:
        lines = "".join(f"\n  - {difference}" for difference in differences)
        other = f"{candidate.variant} ({candidate.id})"
        raise NotComparable(f"{baseline.variant} ({baseline.id}) and {other} are not comparable:{lines}\n{fix}")


def grading_differences(old: Plan, new: Plan) -> Iterator[str]:
    for name in {**old.graders, **new.graders}:
        if name not in new.graders or name not in old.graders:
            yield f"the grader `{name}` was {'added' if name in new.graders else 'removed'}"
        elif old.graders[name] != new.graders[name]:
            yield f"the grader `{name}` was edited (revision {old.graders[name][:8]}, then {new.graders[name][:8]})"
    for function in old.code:
        if new.code.get(function, old.code[function]) != old.code[function]:
            yield f"the check `{function}` was edited"
    for name in old.judges:
        if name in new.judges and old.graders.get(name) == new.graders.get(name):
            unknown = () if old.checks > 1 and new.checks > 1 else _RECORDED_SINCE
            was, now = ({k: v for k, v in plan.judges[name].items() if k not in unknown} for plan in (old, new))
            yield from _judge_differences(name, was, now)
    if old.samples.n == new.samples.n and old.samples.needed != new.samples.needed:
        yield f"a case needed {old.samples.needed} passes, then {new.samples.needed}"


def _judge_differences(name: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if key == "prompt" and old.get(key) != new.get(key) and old["model"] == new["model"]:
            yield f"the judge prompt of `{name}` changed (the `task` is part of a rubric's)"
        elif key in _RECORDED_SINCE and old.get(key) != new.get(key) and old["model"] == new["model"]:
            yield f"the {key} of the judge of `{name}` changed"
        elif key not in ("prompt", *_RECORDED_SINCE) and old.get(key) != new.get(key):
            was, now = (as_text(side.get(key, "unset")) for side in (old, new))
            yield f"the judge's `{key}` for `{name}` was {was}, then {now}"
