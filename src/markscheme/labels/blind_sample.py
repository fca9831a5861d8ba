"""A random sample for people to label blind, and the metrics that it corrects.

Only the leading cases of a draw that are fully labelled are used. They are a random sample wherever the
labelling stops; cases picked out for being easy or odd would not be.
"""

import math
import random
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.jsontext import digest
from markscheme.core.plan import MetricSpec, Run
from markscheme.core.results import Corrected, Statistic
from markscheme.core.values import Record
from markscheme.gate.outcomes import attempt_values
from markscheme.gate.pairing import Pairing
from markscheme.gate.score_table import ScoreTable
from markscheme.gate.summary import clusters_of
from markscheme.jobs.stored_results import Labels, load_labels, load_scored
from markscheme.labels.review import Questions, ReviewQuestion, ReviewQueue
from markscheme.stats import Floats, Ints
from markscheme.stats.intervals import mean_interval
from markscheme.store.database import Database, now
from markscheme.store.labels import BlindSample, list_draws, save_draw
from markscheme.store.records import records_of
from markscheme.store.runs import get_run

FEWEST_LABELS = 10
_MOST_CASES = 2000


def draw_cases(db: Database, chosen: Sequence[Run], size: int, grader: str | None, seed: int | None) -> ReviewQueue:
    """Stores a new random sample of these finished runs' cases."""
    if not 1 <= size <= _MOST_CASES:
        raise MarkschemeError(f"A sample has from 1 to {_MOST_CASES:,} cases.")
    ids, *others = (load_scored(db, run, people=False).table.ids for run in chosen)
    if any(set(other) != set(ids) for other in others):
        names = ", ".join(f"{run.variant} ({run.id})" for run in chosen)
        raise MarkschemeError(f"These runs do not have the same cases: {names}. Name the runs to draw from.")
    draw = BlindSample(
        id=secrets.token_hex(5),
        eval=chosen[0].eval,
        created_at=now(),
        runs=[run.id for run in chosen],
        grader=grader,
        cases=random.Random(seed).sample(ids, min(size, len(ids))),
    )
    queue = queue_of_draw(db, draw, 20)
    if not queue.waiting + queue.done:
        asked = f"a judge scored for `{grader}`" if grader else "that a judge scored"
        raise MarkschemeError(f"These runs have nothing {asked}, so there is no judge to correct.")
    save_draw(db, draw)
    return queue


def latest_draw(db: Database, eval: str) -> BlindSample:
    for draw in list_draws(db, eval):
        return draw
    raise NotFound("No sample has been drawn. Draw one: markscheme review --draw 100")


def queue_of_draw(db: Database, draw: BlindSample, limit: int, reviewer: str | None = None) -> ReviewQueue:
    def is_done(question: ReviewQuestion) -> bool:
        if reviewer is None:
            return question.decided
        return any(review.reviewer == reviewer.strip() for review in question.graded.reviews(question.name))

    runs = [run for id in draw.runs if (run := get_run(db, id))]
    asked = [question for run in runs for _, questions in _drawn(db, run, draw) for question in questions]
    order = {case: place for place, case in enumerate(draw.cases)}
    # Within a case the runs are shuffled, or their order would give the variant away.
    waiting = sorted(
        (question for question in asked if not is_done(question)),
        key=lambda question: (order[question.record.case.id], digest([question.run.id, question.record.case.id])),
    )
    items = [question.item(blind=True) for question in waiting[:limit]]
    return ReviewQueue(waiting=len(waiting), done=len(asked) - len(waiting), items=items)


def _drawn(db: Database, run: Run, draw: BlindSample) -> Iterator[tuple[Record, list[ReviewQuestion]]]:
    questions = Questions(db, run)
    for record in records_of(db, run, draw.cases):
        first = [question for graded in record.attempts[:1] for question in questions.of(record, graded)]
        judged = [item for item in first if item.machine.source == "model" and item.machine.score is not None]
        yield record, [item for item in judged if draw.grader in (None, item.name, item.owner)]


@dataclass(frozen=True)
class _Sample:
    run: Run
    table: ScoreTable  # as the judges left it
    labels: Labels


def corrected_metrics(db: Database, runs: Sequence[Run]) -> list[Corrected]:
    """Each run's judged metrics, then each later run's difference from the first. From the latest usable draw."""
    for draw in list_draws(db, runs[0].eval):
        samples = [_sample(db, run, draw) for run in runs if {run.id, run.rejudged_from} & set(draw.runs)]
        found = [item for sample in samples for item in _levels(sample)]
        found += [item for sample in samples[1:] for item in _differences(samples[0], sample)]
        if found:
            return sorted(found, key=lambda item: list(runs[-1].plan.metrics | runs[0].plan.metrics).index(item.metric))
    return []


def _sample(db: Database, run: Run, draw: BlindSample) -> _Sample:
    table = load_scored(db, run, people=False).table
    return _Sample(run, table, load_labels(db, run, draw, lambda: _labels(db, run, draw, table)))


def _labels(db: Database, run: Run, draw: BlindSample, table: ScoreTable) -> Labels:
    done = list(takewhile(lambda drawn: all(question.decided for question in drawn[1]), _drawn(db, run, draw)))
    asked = {question.name for _, questions in done for question in questions}
    metrics = asked & run.plan.measures.keys()
    if draw.grader is None and asked:
        metrics |= {"criteria_met"} if asked - metrics else set()
        metrics |= {"pass_rate"} if run.plan.samples.n == 1 else set()  # one sample cannot tell k of n
    values = {table.row_of(r.position): attempt_values(r.case, r.attempts[0], run.plan) for r, _ in done if r.attempts}
    return {name: {row: v for row, each in values.items() if (v := each.get(name)) is not None} for name in metrics}


def _levels(sample: _Sample) -> Iterator[Corrected]:
    for name, labels in sample.labels.items():
        column = sample.table.columns.get(name)
        if column is None or not column.scored.any():
            continue
        measure = sample.run.plan.metrics[name]
        rows = np.flatnonzero(column.scored)
        judged = column.values[rows]
        raw = Statistic(value=float(judged.mean()), ci=mean_interval(judged, measure, clusters_of(sample.table, rows)))
        bounds = measure.low, measure.high or 1
        yield from _corrected(name, sample.run.variant, rows, judged, labels, raw, bounds)


def _differences(old: _Sample, new: _Sample) -> Iterator[Corrected]:
    pairing = Pairing(old.table, new.table)
    for name in old.labels.keys() & new.labels.keys():
        pair = pairing.metric(name, new.run.plan.metrics[name])
        if pair:
            before = old.labels[name]
            span = pair.measure.span or 1
            partners = {row: int(pairing.partners[row]) for row in new.labels[name]}
            labels = {row: new.labels[name][row] - before[other] for row, other in partners.items() if other in before}
            of = f"{new.run.variant} − {old.run.variant}"
            raw = Statistic(value=pair.delta, ci=pair.ci)
            yield from _corrected(name, of, pair.rows, pair.after - pair.before, labels, raw, (-span, span))


def _corrected(
    metric: str,
    of: str,
    rows: Ints,
    judged: Floats,
    labels: dict[int, float],
    raw: Statistic,
    bounds: tuple[float, float],
) -> Iterator[Corrected]:
    drawn = np.isin(rows, list(labels))
    human = np.array([labels[row] for row in rows[drawn].tolist()], dtype=float)
    if len(human) >= FEWEST_LABELS:
        corrected = corrected_mean(human, judged[drawn], judged[~drawn], *bounds)
        yield Corrected(metric=metric, of=of, labels=len(human), raw=raw, corrected=corrected)


def corrected_mean(human: Floats, judged: Floats, rest: Floats, low: float, high: float) -> Statistic:
    """Prediction-powered inference (PPI++). `human` and `judged` are on the same randomly drawn answers;
    `rest` is the judge on all the others.

    The usual normal interval fails where few labels are fails. So this is the labels' own interval, moved to the
    corrected value and scaled by the ratio of the two standard errors.
    """
    count = len(human)
    alone = float(human.mean())
    bottom, top = mean_interval(human, MetricSpec(low=low, high=high))
    if count < 2 or len(rest) < 2 or not (spread := float(np.concatenate([judged, rest]).var(ddof=1))):
        return Statistic(value=alone, ci=(bottom, top))
    # How far to lean on the judge: not at all where it is unrelated to the labels.
    weight = min(1.0, max(0.0, float(np.cov(human, judged)[0, 1]) / ((1 + count / len(rest)) * spread)))
    value = min(high, max(low, alone + weight * float(rest.mean() - judged.mean())))
    # One imagined label that is wrong by the whole scale, since a sample may have met no error yet.
    # A difference runs from minus that scale to plus it.
    unseen = ((high if low == -high else high - low) / count) ** 2
    variance = float((human - weight * judged).var()) / count + weight**2 * spread / len(rest)
    ratio = math.sqrt((variance + unseen) / (float(human.var()) / count + unseen))
    return Statistic(
        value=value, ci=(max(low, value - ratio * (alone - bottom)), min(high, value + ratio * (top - alone)))
    )
