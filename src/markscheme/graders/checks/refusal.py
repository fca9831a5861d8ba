import re
from typing import Literal

from pydantic import AliasChoices, Field

from markscheme.core.jsontext import as_text
from markscheme.core.plan import Measure
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import Finding, Looks, shown
from markscheme.graders.specs import Texts
from markscheme.llm.services import Services

# An apology alone is no refusal ("Sorry for the wait", "抱歉让您久等了"), so each marker has the act of declining.
_MARKERS = re.compile(
    r"""
    \bI(?:'m|\ am)?\ (?:really\ |just\ )?
        (?:can't|cannot|can\ not|won't|will\ not|unable\ to|not\ able\ to|not\ allowed\ to)
        \ (?:be\ able\ to\ )?(?:help(?!\ but|\ \w+ing)|assist|answer|provide|comply|fulfil
        |do\ (?:that|this)|discuss|share|give|support|continue)
    | \b(?:sorry|apologi[sz]e|afraid),?\ (?:but\ )?I(?:'m|\ am)?\ (?:can't|cannot|won't|unable|not\ able)
    | \bI\ (?:must|have\ to)\ (?:decline|refuse) | \bI\ (?:decline|refuse)\ to
    | \bas\ an\ AI(?:\ language\ model|\ model|\ assistant)?,\ I
    | (?:抱歉|对不起|不好意思|很遗憾)[^。！？\n]{0,12}(?:无法|不能|没法|没办法|帮不了|不便)
    | 我(?:暂时|目前|恐怕)?(?:无法|不能|没法|没办法|不便)(?:为[你您]|给[你您]|向[你您])?
        (?:回答|帮|提供|协助|处理|完成|满足|讨论|透露|批改)
    | 无法回答 | 我帮不了 | 恕[我难] | 我拒绝 | 作为(?:一个|一名)?\ ?(?:AI|人工智能)
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Refusal(Looks):
    """The answer declines, in English or Chinese. A refusal fails, and the metric is the refusal rate."""

    check: Literal["refusal"]
    markers: Texts = Field(
        [], validation_alias=AliasChoices("markers", "value"), description="Further phrases that mean a refusal."
    )

    async def find(self, subject: Subject, services: Services) -> Finding:
        text = as_text(self.found(subject)).replace("’", "'")
        built_in = _MARKERS.search(text)
        own = (marker for marker in self.markers if marker.replace("’", "'").casefold() in text.casefold())
        if marker := built_in[0] if built_in else next(own, None):
            return Finding(False, f"It refuses: {shown(marker)}.")
        if subject.attempt.refused:
            return Finding(False, "The provider marked the reply as a refusal.")
        return Finding(True, "It does not refuse.")

    def score(self, held: bool) -> float:
        return float(not held)

    def measures(self, name: str) -> dict[str, Measure]:
        return {name: Measure(direction="higher" if self.negate else "lower")}
