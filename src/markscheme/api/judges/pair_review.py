"""People's labels of pairs of answers, for `prefer` graders."""

from pathlib import Path

from markscheme.core.errors import MarkschemeError, not_found
from markscheme.core.pairs import OUTCOMES, PairedAttempts
from markscheme.core.plan import Run
from markscheme.core.values import Attempt, Judgment, Record
from markscheme.spec.labels import LabelRow
from markscheme.spec.shared_lines import append_rows
from markscheme.store.database import Database, now
from markscheme.store.pairs import save_pair_judgments
from markscheme.store.records import record_of


def paired_attempts(db: Database, baseline: Run, candidate: Run, case: str, sample: int) -> PairedAttempts:
    old, new = (record_of(db, run, case) for run in (baseline, candidate))
    attempts = PairedAttempts(new.case, _attempt(baseline, old, sample), _attempt(candidate, new, sample))
    if attempts.problem or attempts.outcome_without_judge:
        raise MarkschemeError(f"There is nothing to choose in `{case}`: an answer is missing, or the two are the same.")
    return attempts


def _attempt(run: Run, record: Record, sample: int) -> Attempt:
    for graded in record.attempts:
        if graded.attempt.sample == sample:
            return graded.attempt
    raise MarkschemeError(f"The run {run.id} has no sample {sample} of `{record.case.id}`.")


def review_pair(
    db: Database,
    candidate: Run,
    attempts: PairedAttempts,
    grader: str,
    label: str,
    reviewer: str,
    reason: str,
    labels: Path | None,
) -> Judgment:
    """`label` is for the candidate. `labels` is the eval's labels file, to which it is added too."""
    if grader not in candidate.plan.preferences:
        raise not_found("`prefer` grader", grader, candidate.plan.preferences)
    if label not in OUTCOMES:
        raise MarkschemeError(f"Label a pair win, tie or loss, for the answer of `{candidate.variant}`.")
    if not reviewer.strip():
        raise MarkschemeError("A review needs the reviewer's name.")
    (other, answer), revision = attempts.answers, candidate.plan.graders[grader]
    row = LabelRow(
        case=attempts.case.id,
        grader=grader,
        label=label,
        reviewer=reviewer.strip(),
        reason=reason.strip(),
        at=now(),
        variant=candidate.variant,
        sample=attempts.candidate.sample,
        revision=revision,
        answer=answer,
        other_answer=other,
        input=attempts.case.input,
    )
    if labels:  # first, so that a label that the file cannot take is not stored either
        append_rows(labels, [row.written()])
    save_pair_judgments(db, [row.pair_judgment(candidate.eval, revision, in_file=bool(labels))])
    return Judgment(grader, label, reason=row.reason, source="human", revision=revision, reviewer=row.reviewer)
