"""How a grader has changed over time, and what differs between two revisions of the suite."""

from markscheme.api.project import ProjectLike, open_project
from markscheme.jobs.suite_history import SuiteDiff, _edits, _graders, _suite, _today
from markscheme.store import revisions


def diff(before: str, after: str | None = None, *, project: ProjectLike = None) -> SuiteDiff:
    """What differs between two suites, each named by a run or a suite revision. `after` defaults to today's files."""
    workspace = open_project(project)
    db = workspace.store
    suites = _suite(workspace, before), _suite(workspace, after) if after else _today(workspace)
    stored = revisions.bodies(db, suites)
    shared = [{"task": stored[suite]["task"], "graders": _graders(db, suite, None)} for suite in suites]
    edits = list(_edits(None, shared[0], shared[1]))
    old, new = (revisions.members(db, suite) for suite in suites)
    for page in revisions.pages(case for case in new if case in old and old[case] != new[case]):
        cases = revisions.bodies(db, [side[case] for case in page for side in (old, new)])
        edits += [edit for case in page for edit in _edits(case, cases[old[case]], cases[new[case]])]
    return SuiteDiff(
        before=suites[0],
        after=suites[1],
        added=[case for case in new if case not in old],
        removed=[case for case in old if case not in new],
        edits=edits,
    )
