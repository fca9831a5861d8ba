"""Finds the cases whose expected answer is probably wrong, from what several variants answered.

Each variant is a witness, and a better one counts for more. If the expected answer is right, variants that fail seldom
fail alike. So a case's score is the log odds that the commonest other answer is the right one, as in Dawid and Skene's
model of annotators.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markscheme.core.jsontext import as_text, digest
from markscheme.core.reasoning import split_reasoning
from markscheme.core.similarity import near_duplicates, tokens
from markscheme.core.values import Case, Graded
from markscheme.graders.checks.number import numbers_in

PASSED = ""  # in place of an answer that passed
_FEWEST_WRONG_ANSWERS = 3  # added to the count of a variant's wrong answers, so that a few show no habit
_LEAST_AGREEMENT = 0.05  # the chance that two wrong answers are the same is taken to be at least this
_LABEL_CHARS = 40

Votes = Mapping[str, Counter[str]]  # by variant, how often it gave each answer


@dataclass(frozen=True)
class Suspicion:
    case: str
    score: float
    answer: str  # as `answer_key` gives it
    agreeing: list[str]  # the variants that mostly gave it, the best first
    passing: list[str]


def labels_of(cases: Sequence[Case]) -> set[str]:
    """The expected answers, where they are a few short ones that many cases share. Else none."""
    expected = Counter(as_text(case.expected).strip() for case in cases if case.expected is not None)
    are_labels = 2 * len(expected) <= expected.total() and all(len(text) <= _LABEL_CHARS for text in expected)
    return {" ".join(tokens(text)) for text in expected} - {""} if are_labels else set()


def answer_key(case: Case, graded: Graded, labels: set[str]) -> str:
    """What an answer says, so that two which say the same in other words are equal."""
    given = [item.detail["given"] for item in graded.counting().values() if item.detail.get("given")]
    if given:
        return str(given[0])
    answer = split_reasoning(graded.attempt.answer)[0]
    if isinstance(graded.attempt.output, dict | list):
        return digest(graded.attempt.output)
    expected = as_text(case.expected).strip()
    if expected.lstrip("-$").replace(",", "").replace(".", "", 1).isdigit():
        numbers = [number for number in numbers_in(answer) if number is not None]
        if numbers:
            return str(numbers[-1])
    words = " ".join(tokens(answer))
    # A letter is a label only as a capital: `a` is also a word.
    named = [label for label in labels if f" {label} " in f" {words} " and (len(label) > 1 or label.upper() in answer)]
    return named[0] if len(named) == 1 else words or answer.strip()


def with_near_copies_joined(votes: Votes) -> dict[str, Counter[str]]:
    answers = list(dict.fromkeys(answer for own in votes.values() for answer in own if len(answer) > _LABEL_CHARS))
    same = {answers[at]: answers[group[0]] for group in near_duplicates(answers) for at in group}
    return {variant: Counter(same.get(answer, answer) for answer in own.elements()) for variant, own in votes.items()}


def suspicions(votes: Mapping[str, Votes]) -> list[Suspicion]:
    """`votes` is by case. Gives those where another answer is more likely than the expected one, likeliest first."""
    shares = {
        case: {variant: _shares(own) for variant, own in by_variant.items()} for case, by_variant in votes.items()
    }
    given: dict[str, dict[str, float]] = {}
    for by_variant in shares.values():
        for variant, own in by_variant.items():
            totals = given.setdefault(variant, {})
            for answer, share in own.items():
                totals[answer] = totals.get(answer, 0) + share
    counts = {variant: sum(totals.values()) for variant, totals in given.items()}
    accuracy = {variant: (given[variant].get(PASSED, 0) + 1) / (counts[variant] + 2) for variant in given}
    agreement = _chance_agreement(votes)

    def weight(variant: str, answer: str) -> float:
        """How much more likely the variant is to give this answer if it is right than if it is wrong."""
        wrong = counts[variant] - given[variant].get(PASSED, 0)
        # An answer that it gives to many cases, such as "I don't know", says little about this one.
        habit = 0 if answer == PASSED else (given[variant][answer] - 1) / (wrong + _FEWEST_WRONG_ANSWERS)
        return max(0.0, math.log(accuracy[variant] / (1 - accuracy[variant]) / max(agreement, habit)))

    found = []
    for case, by_variant in shares.items():
        support: dict[str, float] = {}
        for variant, own in by_variant.items():
            for answer, share in own.items():
                support[answer] = support.get(answer, 0) + share * weight(variant, answer)
        for_expected = support.pop(PASSED, 0)
        if not support:
            continue
        answer = max(support, key=support.__getitem__)
        best_first = sorted(by_variant, key=lambda variant: -accuracy[variant])
        agreeing = [variant for variant in best_first if by_variant[variant].get(answer, 0) > 0.5]
        passing = [variant for variant in best_first if by_variant[variant].get(PASSED, 0) > 0.5]
        if len(agreeing) >= 2 and support[answer] > for_expected:
            found.append(Suspicion(case, round(support[answer] - for_expected, 6), answer, agreeing, passing))
    return sorted(found, key=lambda item: -item.score)


def _shares(counts: Counter[str]) -> dict[str, float]:
    """However often a variant was sampled, it is one witness."""
    total = counts.total()
    return {answer: count / total for answer, count in counts.items()}


def _chance_agreement(votes: Mapping[str, Votes]) -> float:
    """How often two variants' wrong answers are the same, on the cases where some variant shows that one can pass."""
    same = 1
    pairs = 4
    for by_variant in votes.values():
        usual = Counter(own.most_common(1)[0][0] for own in by_variant.values())
        if usual.pop(PASSED, 0):
            same += sum(math.comb(count, 2) for count in usual.values())
            pairs += math.comb(usual.total(), 2)
    return max(_LEAST_AGREEMENT, same / pairs)
