"""One wrong reply of a judge must not fail a build, so a judged red line is decided by the majority of three."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

from markscheme.core.values import Judgment
from markscheme.graders import NamedGrader, Subject
from markscheme.models.model import Model
from markscheme.models.request import Reply, Request
from markscheme.models.services import Call, Services

_DRAWS_APART = 100  # G-Eval numbers its own repeats from 1


async def grade_by_majority(grader: NamedGrader, subject: Subject, services: Services) -> list[Judgment]:
    first = await grader.grade(subject, services)
    opinions = {item.grader: [item] for item in first if item.red_line}
    for number in (1, 2):
        undecided = [name for name, given in opinions.items() if sum(item.red_line for item in given) < 2]
        if not undecided:
            break
        for item in await grader.grade(subject, cast(Services, _AskAgain(services, number))):
            if item.grader in undecided:
                opinions[item.grader].append(item)
    return [_majority(opinions[item.grader]) if item.red_line else item for item in first]


def _majority(opinions: list[Judgment]) -> Judgment:
    """An opinion that could not be had clears nothing: it takes two that find no fault."""
    first = opinions[0]
    against = [item for item in opinions if not item.red_line and item.outcome != "pending"]
    chosen = min(against, key=lambda item: item.score or 0) if len(against) >= 2 else first
    given = [{"verdict": item.verdict, "reason": item.reason, "call": item.detail.get("call")} for item in opinions]
    return dataclasses.replace(chosen, detail={**first.detail, "opinions": given})


class _AskAgain:
    """Makes each request a new one. At temperature 0 the judge would only repeat itself."""

    def __init__(self, services: Services, number: int) -> None:
        self._services = services
        self._number = number

    def __getattr__(self, name: str) -> Any:
        return getattr(self._services, name)

    async def ask(
        self, model: Model, request: Request, sample: int, usable: Callable[[Reply], bool] | None = None
    ) -> Call:
        again = dataclasses.replace(request, temperature=1, draw=request.draw + _DRAWS_APART * self._number)
        return await self._services.ask(model, again, sample, usable)
