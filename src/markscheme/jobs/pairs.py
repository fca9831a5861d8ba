"""Has the judge compare the baseline's and the candidate's answers."""

import dataclasses
from collections.abc import Iterator

from markscheme.core.pairs import PairJudgment
from markscheme.core.plan import Run
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.preferences import JudgedPair
from markscheme.graders import NamedGrader
from markscheme.jobs.judged_pairs import judged_pairs
from markscheme.jobs.results import load_comparer
from markscheme.store.pairs import save_pair_judgments

_SAVE_EVERY = 200


async def judge_pairs(scheduler: Scheduler, baseline: Run, candidate: VariantRun) -> None:
    config = scheduler.suite.config
    for name in candidate.run.plan.preferences:
        comparer = load_comparer(scheduler.db, baseline, candidate.run)
        scheduler.begin(f"Comparing answers on {name}", len(comparer.pairing.rows) * comparer.plan.samples.n)
        pairs = judged_pairs(scheduler.db, comparer, name)
        await _judge(scheduler, config.graders[name], pairs, candidate)


async def _judge(scheduler: Scheduler, grader: NamedGrader, pairs: Iterator[JudgedPair], candidate: VariantRun) -> None:
    services, unsaved = scheduler.context(candidate), list[PairJudgment]()

    async def judge(item: JudgedPair) -> None:
        known = item.judgment
        if item.needs_judge and (known is None or known.problem or scheduler.engine.options.fresh):
            judgment = await grader.grader.grade_pair(grader.scope, item.attempts.pair, item.subject, services)
            unsaved.append(dataclasses.replace(judgment, author=item.judge))
            if len(unsaved) >= _SAVE_EVERY:
                save_pair_judgments(scheduler.db, unsaved)
                unsaved.clear()

    try:
        await scheduler.each(pairs, judge)
    finally:
        save_pair_judgments(scheduler.db, unsaved)
