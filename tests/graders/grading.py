"""Grades many recorded answers in one run."""

import itertools
import json
import sqlite3
from contextlib import closing

import pytest

import markscheme


def run(folder, answers, cases=None, **settings):
    """One run over `answers`, by case id. `cases` gives further fields of some of the cases."""
    rows = [{"id": id, "input": f"input of {id}", **(cases or {}).get(id, {})} for id in answers]
    folder.eval(rows, variants={"logged": folder.recorded("logged", answers)}, **settings)
    return markscheme.run(folder.path).runs[0]


def judgments(folder, name="g", run="logged"):
    """One grader's judgments, by case id."""
    return {id: line["judgments"][name] for id, line in folder.lines(run).items()}


def grade(folder, grader, answers, cases=None, **settings):
    run(folder, answers, cases, graders={"g": grader}, **settings)
    return judgments(folder)


def grade_each(folder, rows, **settings):
    """Each row is a grader, an answer and, optionally, fields of the case. Gives their judgments in order."""
    answers = {f"c{n}": row[1] for n, row in enumerate(rows)}
    cases = {f"c{n}": {"graders": {"g": row[0]}, **(row[2] if row[2:] else {})} for n, row in enumerate(rows)}
    run(folder, answers, cases, **settings)
    return list(judgments(folder).values())


def expect(folder, *rows):
    """Each row begins with what must come of it: pass, fail, a problem, or a score that decides nothing."""
    found = grade_each(folder, [row[1:] for row in rows])
    got = [item["problem"] or item["outcome"] or round(item["score"], 4) for item in found]
    assert [(result, *row[1:]) for result, row in zip(got, rows, strict=True)] == list(rows)
    return found


def refusal(folder, grader, **settings):
    """The message with which an eval that has this grader is refused."""
    with pytest.raises(markscheme.MarkschemeError) as caught:
        run(folder, {"a": "text"}, graders={"g": grader}, **settings)
    return str(caught.value)


def in_turn(*replies):
    """A server's `reply` that gives these one after another, and then the last for good."""
    queue = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(queue)


def packets(server):
    return [json.loads(request.user) for request in server.received]


def stored(folder, query):
    with closing(sqlite3.connect(folder.path / ".markscheme" / "store.db")) as db:
        return db.execute(query).fetchall()
