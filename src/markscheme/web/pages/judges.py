"""The list of judges, one judge, and the editor. Each keeps the answer to test on in its address."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse

from markscheme.core.errors import MarkschemeError
from markscheme.web.dependencies import Back, View
from markscheme.web.responses import render_page
from markscheme.web.views.saved_judges import judge_history, judges, saved_judge

router = APIRouter()


def _trial(back: Back, run: str | None = None, case: str | None = None) -> dict[str, Any]:
    return {"run": run, "case": case, "back": back}


TrialQuery = Annotated[dict[str, Any], Depends(_trial)]


@router.get("/judges")
def judges_page(view: View, trial: TrialQuery) -> HTMLResponse:
    return render_page(view, "judges.html", saved=judges(view), trial=trial)


@router.get("/judges/view")
def judge_page(view: View, name: str, trial: TrialQuery, saved: bool = False) -> HTMLResponse:
    judge, history = saved_judge(judges(view), name), judge_history(view, name)
    return render_page(view, "judge.html", judge=judge, history=history, just_saved=saved, trial=trial)


@router.get("/judges/edit")
def editor_page(view: View, trial: TrialQuery, name: str | None = None) -> HTMLResponse:
    saved = judges(view)
    judge = None if name is None else saved_judge(saved, name)
    if judge and not judge.editable:
        raise MarkschemeError(f"`{name}` is not a rubric, so it has no prompt to edit.")
    named = [view.run(trial["run"])] if trial["run"] else []
    runs = list({run.id: run for run in (*named, *view.runs([])[::-1])}.values())
    return render_page(view, "editor.html", saved=saved, judge=judge, runs=runs, trial=trial)
