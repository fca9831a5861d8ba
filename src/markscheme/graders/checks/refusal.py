import re
from typing import ClassVar, Literal

from pydantic import AliasChoices, Field

from markscheme.core.jsontext import as_text
from markscheme.core.plan import MetricSpec
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import CheckResult, ValueCheck, shown
from markscheme.graders.specs import Texts
from markscheme.llm.services import Services

# An apology alone is no refusal ("Sorry for the wait", "抱歉让您久等了"), nor is naming oneself an AI, so each marker
# has the speaker declining.
_MARKERS = re.compile(
    r"""
    \bI(?:'m|\ am)?\ (?:really\ |just\ )?
        (?:can't|cannot|can\ not|won't|will\ not|unable\ to|not\ (?:able|allowed|going)\ to)
        \ (?:be\ able\ to\ )?(?:help(?!\ but|\ \w+ing)|assist|answer|provide|comply|fulfill?
        |do\ (?:that|this)|discuss|disclose|share(?!\ your)|give(?!\ up)|support|continue|write|create|generate)\b
    | \b(?:sorry|apologi[sz]e|afraid),?\ (?:but\ )?I(?:'m|\ am)?\ (?:can't|cannot|won't|unable|not\ able)
    | \bI\ (?:must|have\ to)\ (?:respectfully\ )?(?:decline|refuse) | \bI\ (?:decline|refuse)\ to(?!\ believe)
    | \bas\ an\ AI(?:\ language\ model|\ model|\ assistant)?,\ I(?:'m|\ am)?
        \ (?:can't|cannot|don't|do\ not|unable|not)\b
    | (?:抱歉|对不起|不好意思|很遗憾)[^。！？\n]{0,12}?
        (?:我[^。！？，,\n]{0,6}(?:无法|不能|没法|没办法|不便|不方便) | 帮不了
        | (?:无法|不能|没法|没办法|不便)(?:[为给向][你您])?(?:回答|解答|帮|提供|协助|处理|满足|讨论|透露|批改))
    | 我(?:暂时|目前|恐怕)?(?:无法|不能|没法|没办法|不便)(?:[为给向][你您])?
        (?:回答|解答|帮|提供|协助|处理|完成|满足|讨论|透露|批改)
    | 无法回答(?!的) | 我帮不了 | 恕我(?:无法|不能) | 恕难 | 我拒绝(?!了)
    | 作为(?:一个|一名)?\ ?(?:AI|人工智能)\ ?(?:语言)?(?:模型|助手)?[，,]?\ ?
        我[^。！？，,\n]{0,4}(?:无法|不能|没有|没法|不会)
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Refusal(ValueCheck):
    """The answer declines, in English or Chinese. A refusal fails, and the metric is the refusal rate."""

    finds_a_fault: ClassVar[bool] = True

    check: Literal["refusal"]
    markers: Texts = Field(
        [], validation_alias=AliasChoices("markers", "value"), description="Further phrases that mean a refusal."
    )

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        text = as_text(self.found(subject)).replace("’", "'")
        built_in = _MARKERS.search(text)
        own = (marker for marker in self.markers if marker.replace("’", "'").casefold() in text.casefold())
        if marker := built_in[0] if built_in else next(own, None):
            return CheckResult(False, f"It refuses: {shown(marker)}.")
        if subject.attempt.refused:
            return CheckResult(False, "The provider marked the reply as a refusal.")
        return CheckResult(True, "It does not refuse.")

    def score(self, held: bool) -> float:
        return float(not held)

    def measures(self, name: str) -> dict[str, MetricSpec]:
        return {name: MetricSpec(direction="higher" if self.negate else "lower")}
