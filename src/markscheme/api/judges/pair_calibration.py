"""How well the judge of a `prefer` grader agrees with people's labels of pairs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from markscheme.analysis.calibration import Agreement, Labelled, agreement
from markscheme.analysis.reviewer_agreement import people_alpha
from markscheme.api.comparisons.baselines import named_runs
from markscheme.api.judges.kept_labels import known_pair_labels
from markscheme.api.project import Workspace
from markscheme.core.pairs import PairJudgment, peoples_labels, peoples_winner
from markscheme.core.tasks import gather
from markscheme.core.text import counted
from markscheme.execution.engine import RunContext
from markscheme.graders import NamedGrader
from markscheme.spec.labels import LabelRow

_SCORES = {"first": 1.0, "tie": 0.5, "second": 0.0}


@dataclass(frozen=True)
class LabelledPair:
    row: LabelRow  # the newest, for the question and the answers
    subject: str  # under today's wording
    labels: list[PairJudgment]
    older_wording: bool


def labelled_pairs(rows: Iterable[LabelRow], grader: str, revision: str) -> list[LabelledPair]:
    """`rows` are oldest first. Labels under an older wording are used only for a pair that has none under today's."""
    grouped: dict[str, list[LabelRow]] = {}
    for row in (row for row in rows if row.grader == grader):
        grouped.setdefault(row.pair.subject(revision), []).append(row)
    pairs = []
    for subject, own in grouped.items():
        current = [row for row in own if row.revision in (None, revision)]
        labels = [row.pair_judgment("", revision, in_file=False) for row in current or own]
        pairs.append(LabelledPair((current or own)[-1], subject, labels, older_wording=not current))
    return pairs


def pairs_by_grader(
    workspace: Workspace, runs: list[str], grader: str | None, notes: list[str]
) -> dict[str, list[LabelledPair]]:
    """For each `prefer` grader that has any, or only `grader`. Named runs stand for their variants."""
    rows = known_pair_labels(workspace) if workspace.has_eval else []
    if rows and runs:
        variants = {run.variant for run in named_runs(workspace, runs)}
        rows = [row for row in rows if row.variant in variants]
    if not rows:
        return {}
    known = {name: named.revision for name, named in workspace.config().graders.items() if named.grader.compares_pairs}
    if gone := sum(row.grader not in known for row in rows):
        notes.append(f"Left out: {counted(gone, 'label')} of pairs whose grader is gone.")
    found = {name: labelled_pairs(rows, name, revision) for name, revision in known.items() if grader in (None, name)}
    return {name: pairs for name, pairs in found.items() if pairs}


async def judge_labelled(context: RunContext, grader: NamedGrader, pairs: Sequence[LabelledPair]) -> list[PairJudgment]:
    """A pair that a run has judged costs nothing, as its calls are stored. Raises Stop."""
    judgments, queue = list[PairJudgment](), iter(pairs)

    async def worker() -> None:
        for item in queue:
            judgments.append(await grader.grader.grade_pair(grader.scope, item.row.pair, item.subject, context))

    await gather([worker() for _ in range(context.engine.options.concurrency)])
    return judgments


def pair_agreement(
    judge: str,
    grader: str,
    pairs: Sequence[LabelledPair],
    judgments: Mapping[str, PairJudgment],
    runs: Mapping[str, str],
) -> Agreement:
    """`judgments` are the judge's, by subject. `runs` has the id of a run of each variant, where one is known."""
    rows = [
        row for item in pairs if (row := _compared(item, judgments.get(item.subject), runs.get(item.row.variant, "")))
    ]
    alpha = people_alpha([(item.row.case, list(peoples_labels(item.labels).values())) for item in pairs], False)
    return agreement(judge, grader, rows, len(pairs) - len(rows), None, alpha, pairs=True)


def _compared(item: LabelledPair, judged: PairJudgment | None, run: str) -> Labelled | None:
    row, human = item.row, peoples_winner(item.labels)
    if judged is None or judged.winner is None or human is None:
        return None
    return Labelled(
        run=run,
        variant=row.variant,
        case=row.case,
        sample=row.sample,
        grader=row.grader,
        judge_label=row.pair.outcome(judged.winner, row.answer),
        human_label=row.pair.outcome(human, row.answer),
        judge_score=_SCORES[judged.winner],
        human_score=_SCORES[human],
        judge_passed=None,
        human_passed=None,
        reason=judged.reason,
        gap=abs(_SCORES[judged.winner] - _SCORES[human]),
        older_wording=item.older_wording,
    )
