"""The writing rules. Each stays silent where it is unsure: advice that is often wrong gets ignored."""

import re
from collections.abc import Collection
from functools import lru_cache

from markscheme.spec.lint import phrases
from markscheme.spec.lint.rule import Advice, Rule


def advise(rule: Rule, others: Collection[str]) -> list[Advice]:
    """`others` are the names of the graders beside this one."""
    return [advice for advice in (_other_criterion(rule, others), *_on_its_own(rule)) if advice]


@lru_cache(4096)
def _on_its_own(rule: Rule) -> tuple[Advice | None, ...]:
    if rule.for_person:  # a reviewer sees the question, and brings judgment of their own
        return _double_negative(rule), _several(rule)
    if rule.kind == "states":  # a fact is its own boundary, and its verbs are not demands on the answer
        return (_needs_question(rule),)
    unseen = _preamble(rule) or _needs_question(rule)
    # A rule that must be rewritten anyway is not also asked for its boundary.
    return (
        _double_negative(rule),
        unseen,
        _several(rule),
        _for_a_check(rule) or (None if unseen else _no_boundary(rule)),
    )


def _double_negative(rule: Rule) -> Advice | None:
    if rule.kind != "must_not" or not (found := phrases.BAN.match(phrases.CONDITION.sub("", rule.demands[0]).strip())):
        return None
    return Advice(
        "double-negative",
        f"“{found[0].strip()}…” is a ban, but `must_not` names the forbidden thing. "
        "A judge may fail the answers that obey the ban.",
        "Say what a bad answer does: “The answer mentions …”, not “The answer must not mention …”.",
    )


def _needs_question(rule: Rule) -> Advice | None:
    demands = "\n".join(rule.demands)
    found = phrases.UNSEEN.search(demands)
    if not found and not phrases.TITLE.search(rule.text):
        found = phrases.SOME_DOCUMENT.search(demands)
    # Further on in a rule, "the above" may well point at the rule's own words.
    if not found and (back := phrases.POINTS_BACK.search(rule.demands[0])):
        found = None if phrases.ENUMERATION.search(rule.demands[0], 0, back.start()) else back
    if not found:
        return None
    return Advice(
        "needs-question",
        f"“{found[0]}” points at something that the judge is not shown. It sees only the answer and this rule.",
        "Write out what is meant: the title, the subject or the fact itself.",
    )


def _other_criterion(rule: Rule, others: Collection[str]) -> Advice | None:
    found = phrases.OTHER_CRITERION.search(rule.prose)
    if not found and rule.kind != "states":
        found = next((name for name in phrases.BARE_NAME.finditer(rule.prose) if name[0] in others), None)
    if not found:
        return None
    return Advice(
        "other-criterion",
        f"“{found[0]}” points at another criterion, but each is judged alone.",
        "Delete the reference, or write out the words that this rule needs.",
    )


def _preamble(rule: Rule) -> Advice | None:
    found = phrases.PREAMBLE.match(rule.prose)
    if not found:
        return None
    return Advice(
        "question-preamble",
        f"“{found[0]}…” is a condition on the question, which the case has fixed and the judge cannot see.",
        "Delete the condition. If the rule is only for some questions, put it on those cases.",
    )


def _several(rule: Rule) -> Advice | None:
    if rule.kind != "must":  # "gives a dose and names no doctor" is one forbidden thing
        return None
    first, *rest = (phrases.CONDITION.sub("", clause) for clause in rule.demands)
    found = phrases.AND_DEMAND.search(first) or next(filter(None, map(phrases.NEW_DEMAND.match, rest)), None)
    # After "says that", a verb such as "lists" may belong to what is said.
    if not found and (plain := phrases.AND_VERB.search(first)):
        found = None if phrases.REPORTED.search(first, 0, plain.start()) else plain
    if not found:
        return None
    return Advice(
        "several-judgments",
        f"A second demand begins at “{found[0].strip(' ,，')}”, so a failure would not say which was missed.",
        "Split it into one criterion for each demand.",
    )


def _for_a_check(rule: Rule) -> Advice | None:
    if len(rule.demands) > 1:
        return None
    demand = phrases.SUBJECT.sub("", rule.demands[0])
    for check, pattern in phrases.FOR_A_CHECK.items():
        if re.fullmatch(pattern, demand, re.IGNORECASE):
            return Advice(
                "use-a-check",
                "A program can decide this exactly and for nothing; a judge only adds noise.",
                f"Replace it with a grader such as {check}.",
            )
    return None


def _no_boundary(rule: Rule) -> Advice | None:
    demand = rule.demands[0]
    if rule.draws_a_line or len(rule.demands) > 1 or phrases.CONDITION.match(demand):
        return None
    if phrases.CONCRETE.search(demand):
        return None
    found = phrases.VAGUE.search(demand)
    if found and phrases.REPORTED.search(demand, 0, found.start()):
        return None
    if not found and rule.kind == "must" and (topic := phrases.TOPIC.match(phrases.SUBJECT.sub("", demand))):
        found = None if phrases.STATEMENT.search(topic.string, topic.end()) else topic
    if not found:
        return None
    return Advice(
        "no-boundary",
        f"“{found[0]}” leaves the judge to decide how much is enough: the rule does not say what does not count.",
        "Say what the answer has to contain, and add the nearest miss: “Only saying … does not count.”",
    )
