"""Which of people's judgments of one answer count, and what they decide together.

A review's `detail` holds `at` (when it was given), `role` (`label`, or `overrule` where it decided a dispute) and
`scale` (true where its score is a point on a scale). A review stored by 0.1.0 has no `role`.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markscheme.core.values import Judgment


def current_reviews(reviews: Sequence["Judgment"]) -> list["Judgment"]:
    """Each reviewer's newest review, oldest first. Of the reviews stored by 0.1.0, only the last one counts."""
    from_0_1 = [review for review in reviews if "role" not in review.detail]
    ordered = sorted(
        [*from_0_1[-1:], *(review for review in reviews if "role" in review.detail)],
        key=lambda review: (review.detail.get("at") or "", review.reviewer or ""),
    )
    newest = {review.reviewer: review for review in ordered}
    return [review for review in ordered if newest[review.reviewer] is review]


def combined(reviews: Sequence["Judgment"]) -> "Judgment":
    """The majority's verdict and the mean score. With no majority it is a dispute, which is pending.

    The newest overrule decides, unless a majority is against it.
    """
    if len(votes := current_reviews(reviews)) == 1:
        return votes[0]
    leading, count = Counter(_side(vote) for vote in votes).most_common(1)[0]
    majority = [vote for vote in votes if _side(vote) == leading] if 2 * count > len(votes) else []
    overrules = [vote for vote in votes if vote.detail.get("role") == "overrule"]
    if overrules and (not majority or _side(overrules[-1]) == leading):
        return overrules[-1]
    scale = any(vote.detail.get("scale") for vote in votes)
    together = dataclasses.replace(
        (majority or votes)[-1],
        reviewer=", ".join(vote.reviewer or "" for vote in votes),
        reason=" ".join(f"{vote.reviewer}: {label_of(vote, scale)}. {vote.reason}".strip() for vote in votes),
        detail={"at": votes[-1].detail.get("at")},
    )
    if not majority:
        return dataclasses.replace(
            together,
            verdict="unknown",
            outcome="pending",
            score=None,
            red_line=False,
            problem="needs_review",
            reason=f"The reviewers disagree. {together.reason}",
        )
    return dataclasses.replace(together, score=fmean(vote.score or 0 for vote in votes)) if scale else together


def unseen_reviews(stored: Sequence["Judgment"], offered: Sequence["Judgment"]) -> list["Judgment"]:
    """Those of the offered reviews that would count beside the stored ones, and say something new."""
    known = {_content(review) for review in current_reviews(stored)}
    return [review for review in current_reviews([*stored, *offered]) if _content(review) not in known]


def label_of(judgment: "Judgment", scale: bool) -> str:
    """The word or number that a reviewer would type for this judgment."""
    return judgment.verdict if judgment.verdict and not scale else f"{judgment.score:.12g}"


def _side(review: "Judgment") -> tuple[str | None, str | None]:
    return review.verdict, review.outcome


def _content(review: "Judgment") -> tuple[object, ...]:
    return review.reviewer, review.detail.get("at"), review.score, *_side(review)
