"""A criterion's text, taken apart far enough to be advised on."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

# Stands for quoted words, which are what a rule talks about and not how it is written.
QUOTED = "\ufffc"

_QUOTE = re.compile(
    r'`[^`]{1,300}`|"[^"]{1,300}"|“[^“”]{1,300}”|‘[^‘’]{1,300}’|《[^《》]{1,300}》|「[^「」]{1,300}」'
    r"|(?<![A-Za-z])'[^']{1,300}'(?![A-Za-z])"
)
_CLAUSE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?] |[;。；！？\n]")
_BOUNDARY = re.compile(
    r"(?:\bnot|n't|\bnever) (?:count|enough|sufficient|suffice|satisfy|qualify|required|needed|matter)\b"
    r"|\b(?:counts|insufficient|is fine|is enough|is acceptable|is allowed|fails|unless|except|rather than)\b"
    r"|\b(?:instead of|merely|not just|not only|such as|for example|e\.g|at least|that is,|meaning)\b"
    r"|不算|才算|也算|即算|不满足|不足以|不视为|视为|不计|不够|即可|均可|不要求|除非|除外|而不是|而非|例如|比如|至少",
    re.IGNORECASE,
)
_COUNTEREXAMPLE = re.compile(r"^(?:only|merely|just|simply)\b|(?:\bnot|n't) (?:count|enough)\b|不算|不视为", re.I)


class Advice(NamedTuple):
    rule: str
    message: str
    fix: str


@dataclass(frozen=True)
class Rule:
    kind: str  # "must", "must_not" or "states"
    text: str
    for_person: bool = False

    @cached_property
    def essence(self) -> str:
        """What two rules share when they differ only in case, spacing and the closing stop."""
        return "".join(self.text.casefold().split()).rstrip(".。;；!！")

    @cached_property
    def prose(self) -> str:
        """The text with its quotations masked and single spaces."""
        lines = _QUOTE.sub(QUOTED, self.text).replace("’", "'").split("\n")
        return "\n".join(" ".join(line.split()) for line in lines).strip()

    @cached_property
    def demands(self) -> list[str]:
        """The clauses that ask for something, without those that say what does not count."""
        first, *rest = [clause.strip(" .") for clause in _CLAUSE_END.split(self.prose)]
        return [first, *(clause for clause in rest if clause and not _COUNTEREXAMPLE.search(clause))]

    @property
    def draws_a_line(self) -> bool:
        return bool(_BOUNDARY.search(self.prose))
