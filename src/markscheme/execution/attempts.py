"""One attempt from start to end: which replies it may reuse, and what it cost."""

import contextlib
import dataclasses
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import digest
from markscheme.core.values import Attempt, CallRecord, Case
from markscheme.execution.calls import CallScope, Reuse, within
from markscheme.execution.engine import RunContext
from markscheme.execution.user_calls import StateExpired
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.workspaces import remove_folder
from markscheme.spec.suite import Suite
from markscheme.store.calls import reported_cost_row
from markscheme.variants import Variant

# Where both sides are run, an old reply harms neither. Else it could hide that the provider changed the model.
HOURS_BESIDE_BASELINE = 336
HOURS_ALONE = 12
_SAME_AGE = timedelta(hours=12)
# An agent may answer some cases with no model. After this many with no call and no cost, its calls count as unseen.
_ATTEMPTS_TO_SHOW_COST = 3


def reuse_from(variant: Variant, eval_hours: float | None, beside_baseline: bool) -> Reuse:
    """The stored replies that are young enough now."""
    default = HOURS_BESIDE_BASELINE if beside_baseline else HOURS_ALONE
    hours = next(item for item in (variant.reuse_hours, eval_hours, default) if item is not None)
    return Reuse(expired_before=_iso(datetime.now(UTC) - timedelta(hours=hours)))


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")


@dataclass
class _CostSeen:
    """What the attempts of one run have shown of their cost so far."""

    shown: bool = False
    silent_attempts: int = 0
    reached_out: bool = False


class Attempts:
    """Makes the attempts of one run."""

    def __init__(self, variant_run: VariantRun, context: RunContext, suite: Suite) -> None:
        answer = variant_run.answerer(suite.config.conversation)
        assert variant_run.variant and answer
        self.reuse_beside_baseline = reuse_from(variant_run.variant, suite.config.reuse_hours, beside_baseline=True)
        self.reuse_alone = reuse_from(variant_run.variant, suite.config.reuse_hours, beside_baseline=False)
        self._variant = variant_run.variant
        self.variant_run = variant_run
        self._answer = answer
        self._suite = suite
        self._context = context
        self._calls = context.engine.calls
        self._cost = _CostSeen()

    async def make(self, case: Case, sample: int, reuse: Reuse) -> Attempt:
        """What could not be had is an attempt with a `problem`."""
        if self._variant.calls is False:
            reuse = dataclasses.replace(reuse, only_for=f"{self.variant_run.run.id} {case.id}")
        try:
            try:
                return await self._make(case, sample, reuse)
            except StateExpired:
                return await self._make(case, sample, reuse.renewed())
        except Pending as pending:
            return Attempt("", sample, error=str(pending), problem=pending.problem)

    async def _make(self, case: Case, sample: int, reuse: Reuse) -> Attempt:
        price = self._variant.attempt_price
        scope = CallScope(self._context, sample, True, reuse, self.variant_run.rewrite, is_prepaid=price is not None)
        budget = self._calls.budget if self._variant.may_spend_unseen else None
        async with budget.attempt(self.variant_run.run.id, price) if budget else contextlib.nullcontext():
            attempt = await self._answer_in_workspace(case, sample, scope)
            records = [call.record for call in scope.used]
            reported = price if attempt.cost is None else attempt.cost
            if self._variant.may_spend_unseen:
                self._count_unseen(scope, records, reported, attempt)
        if not records:
            return attempt if reported == attempt.cost else dataclasses.replace(attempt, cost=reported)

        seen = _total([record["cost"] for record in records])
        cost = reported if seen is None else max(seen, reported or 0)
        tokens = _total([record[name] for record in records for name in ("input_tokens", "output_tokens")])
        replies = sorted((record["key"], record["at"]) for record in records)
        return dataclasses.replace(
            attempt,
            cost=cost,
            tokens=attempt.tokens if tokens is None else max(int(tokens), attempt.tokens or 0),
            calls=records,
            call=attempt.call or records[-1]["key"],
            requests=None if scope.has_unseen_part else digest(replies),
        )

    async def _answer_in_workspace(self, case: Case, sample: int, scope: CallScope) -> Attempt:
        """The workspace is kept for the checks. Whoever grades the attempt removes it."""
        workspaces = self._context.engine.workspaces
        source = self._variant.workspace_for(case)
        workspace = None
        if source:
            origin = self.variant_run.origin
            root = origin.root if origin and source.is_of_version else self._suite.config.root_of(case.id)
            graders = self._suite.graders_for(case)
            hidden = {folder for item in graders for folder in item.grader.hidden_folders(item.scope)}
            workspace = await workspaces.open(root, source.folder, hidden)
            scope.workspace = workspace.folder
        try:
            with within(scope):
                attempt = await self._answer(case, sample, self._context)
        except Pending:
            if workspace:
                await workspaces.remove(workspace.record["id"])
            raise
        finally:
            if scope.home:
                await remove_folder(scope.home)
        if not workspace:
            return attempt

        attempt = dataclasses.replace(attempt, workspace=workspace.record)
        try:
            diff = await workspaces.diff(workspace)
        except MarkschemeError as error:  # such as a file that the attempt made unreadable
            return dataclasses.replace(attempt, error=attempt.error or f"Its workspace cannot be read. {error}")
        if len(diff) > limits.ANSWER_CHARS:
            too_long = f"Its diff has {len(diff):,} characters; the limit is {limits.ANSWER_CHARS:,}."
            return dataclasses.replace(attempt, error=attempt.error or too_long)
        return dataclasses.replace(attempt, diff=diff)

    def _count_unseen(
        self, scope: CallScope, records: list[CallRecord], reported: float | None, attempt: Attempt
    ) -> None:
        """Count what the attempt says that it cost, or its price, beyond its calls that were counted already."""
        run = self._context.run
        budget = self._calls.budget
        if reported is None and not records:
            if not attempt.error:
                self._note_silent_attempt(scope)
            return
        self._cost.shown = True

        paid = [record for record in records if not record["reused"]]
        beyond = max(0.0, (reported or 0) - sum(record["cost"] or 0 for record in records))
        if records:  # the code prices a reused reply as it does a new one
            beyond *= len(paid) / len(records)
        if budget:
            budget.charge(self.variant_run.run.id, beyond)
        if reported is None:
            return

        unpriced = [record["key"] for record in paid if record["cost"] is None]
        keys = unpriced or ([secrets.token_hex(12)] if beyond else [])
        for key in keys:
            self._calls.writer.calls.append(reported_cost_row(key, run, self._variant.answered_by, beyond / len(keys)))
        self._calls.reporter.spent(beyond, priced=len(unpriced))

    def _note_silent_attempt(self, scope: CallScope) -> None:
        """It made no call that was seen, and reported no cost. That is free only if it stayed in its process."""
        cost = self._cost
        budget = self._calls.budget
        cost.silent_attempts += 1
        cost.reached_out |= scope.reached_out
        is_hidden = not self._variant.calls_are_seen
        if cost.shown and not is_hidden:
            return
        if is_hidden or (cost.reached_out and cost.silent_attempts >= _ATTEMPTS_TO_SHOW_COST):
            row = reported_cost_row(secrets.token_hex(12), self._context.run, self._variant.answered_by, None)
            self._calls.writer.calls.append(row)
            self._calls.reporter.spent(None)
            if budget:
                raise MarkschemeError(
                    f"A budget cannot be kept: the model calls of `{self.variant_run.run.variant}` cannot be seen, "
                    "and it returns no `cost_usd`. Give the variant the cost of one attempt in dollars, or 0 if it "
                    "is free: price: {attempt: 0.01}"
                )
        elif budget and not cost.reached_out:
            budget.charge(self.variant_run.run.id, 0.0)


def _total(values: list[float | None]) -> float | None:
    """Unknown if any part is."""
    return None if None in values else sum(filter(None, values))


def stale_sides(attempts: Sequence[Attempt], reuse: Sequence[Reuse]) -> dict[int, Reuse]:
    """Of the attempts of several sides at one case, those that must be made again, with what each may then reuse.

    A provider may change a model between two replies. So replies to different requests are compared only if they are
    of about the same age, and name the same model. A reply that all sides got is the same for each, however old.
    """
    calls = [attempt.calls or [] for attempt in attempts]
    replies = [{(call["key"], call["at"]) for call in side} for side in calls]
    shared = set.intersection(*replies)
    own = [[call for call in side if (call["key"], call["at"]) not in shared] for side in calls]
    if sum(map(bool, own)) < 2:
        return {}

    newest = max((call for side in own for call in side), key=lambda call: call["at"])
    too_old = _iso(datetime.fromisoformat(newest["at"]) - _SAME_AGE)
    served_now = {call["model"]: call["served"] for side in own for call in side if not call["reused"]}
    stale = {}
    for position, side in enumerate(own):
        times = [call["at"] for call in side if call["at"] < too_old or _was_replaced(call, served_now)]
        if times:
            after = _iso(datetime.fromisoformat(max(times)) + timedelta(microseconds=1))
            kept = frozenset(key for key, _ in shared)
            stale[position] = dataclasses.replace(reuse[position], stale_before=max(after, too_old), kept=kept)
    return stale


def _was_replaced(call: CallRecord, served_now: dict[str, str | None]) -> bool:
    current = served_now.get(call["model"])
    return call["reused"] and None not in (current, call["served"]) and current != call["served"]
