"""Finds the numbers in a text, as people and models write them, and checks one."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import as_text
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, MissingValue, shown

_MOST_DIGITS = 1000
_PLAIN = str.maketrans("０１２３４５６７８９．－−–／⁄萬億負＄", "0123456789.---//万亿负$")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
# In order, these leave plain digits, signs, `^`, `×`, `√`, \frac, and `ƒ` for a function such as log.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}|,\\!|\\[, ]|[\u2009\u202f'’])(?=\d{3}(?!\d))", ","),
        (r"\\(?:text|math|operatorname|mbox)[a-z]{0,4}\s?\{([^{}]{0,200})\}", r"\1"),
        (r"\^\s?\{?\\circ\}?", "°"),
        (r"\\[dtc]?frac\s?(\d)\s?(\d)", r"\\frac{\1}{\2}"),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\(?:times|cdot)(?![a-z])", "×"),
        (r"\\sqrt(?:\[\d\])?|\bsqrt(?=\()|square root of|根号", "√"),
        (r"\\pi(?![a-z])", "π"),
        (r"\\pm(?![a-z])|\+/-|plus or minus|正负", "±"),
        (
            r"(?:\\|\b(?=[a-z]{2,6}\d{0,2}\())(?:log|ln|lg|exp|(?:arc)?(?:sin|cos|tan))(?:_\{?\w{1,3}\}?|\d\d?(?=\())?",
            "ƒ",
        ),
        (r"(?<=\d)(?: squared\b|\s?的平方(?![米根]))", "^2"),
        (r"(?<=\d)(?: cubed\b|\s?的立方(?![米根]))", "^3"),
        (r"(?<=\d)\s?的\s?(-?\d{1,3})\s?次[方幂]", r"^\1"),
        (r"(?<![\d.,])([\d.]{1,20})(?=(?: degrees?(?: Celsius| Fahrenheit)?|\s?°[CF]?)? below zero)", r"-\1"),
        (r"百分之\s?(?=\d)", ""),
        (r"\\(?=[$%])", ""),
        (r"\\(?!frac)(?:[A-Za-z]+|[,;:! ])|[~\xa0]", " "),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"\*\*", ""),
    )
]

_ENGLISH = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_LETTERS = {"k": 3, "m": 6, "mn": 6, "mm": 6, "b": 9, "bn": 9, "t": 12, "tn": 12}
_CHINESE = {"十": 1, "百": 2, "千": 3, "万": 4, "亿": 8}
_POWERS = _ENGLISH | _LETTERS | _CHINESE
_CODES = "USD|EUR|GBP|JPY|CNY|RMB|HKD|TWD|NTD|SGD|AUD|CAD|NZD|CHF|INR|KRW|BRL|MXN|RUB|SEK|NOK|DKK|PLN|ZAR|AED|Rs|RM|Rp"

_DIGITS = r"(?:\d{1,3}(?:(?:,\d\d){0,3}(?:,\d{3})++)(?!\d)|\d++)(?:\.\d++)?"
_DECIMAL = rf"(?:{_DIGITS}|(?<![A-Za-z\d.])\.\d++)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
_EXPONENT = r"\^\s?[{(]?\s?(?P<%s>[-+]?\d{1,3})(?![\d./])(?:\s?[})])?"
# 千克 and 百帕 are units, not a thousand and a hundred.
_UNIT = r"[克米瓦卡焦帕赫伏升兆]|欧(?!元)|字节|分[点比位]"
_SCALE = rf"(?:[十百千]?[万亿]++|[百千](?!{_UNIT})|(?i:{'|'.join(_ENGLISH)})s?(?![A-Za-z]))"
_TOKEN = re.compile(
    rf"""
    # Digits that are part of a name or a unit: CO2, GPT-4, x_1, m^2, 3D.
    (?P<name>
        (?<![A-Za-z])(?!(?:{_CODES})-?\d)
        (?:(?<!\d)[A-Za-z]++|(?![xX]\d)(?=[a-z]{{0,3}}[A-Z])[A-Za-z]++|(?!(?i:answer|result|total|equals))(?:[A-Z]|[a-z]{{2}})[A-Za-z]++-)
        \d(?:[A-Za-z\d]|\.\d)*+
      | (?<=[A-Za-z)}}])_(?:\{{\w{{1,9}}\}}|\d++) | (?<=[A-Za-z米])\^[{{(]?-?\d++ | (?<![\d.])[23]D(?![A-Za-z])
    )
    # What holds digits, but is not the number that they spell: a root, a function's value, a date, a time.
  | (?P<other>
        [√∛±ƒ]\s?[{{(]?\s?{_DIGITS}[}})]?
      | {_DIGITS}\s?(?:π|的[平立]方根|[百千万亿]{{0,2}}分之(?!\d)|[√∛]\s?[{{(]?[\d.]*+)
      | \d++(?:[-/.]\d++){{2,}}+(?!\s?=) | \d++(?::\d\d)++
    )
  | (?P<sign>
        (?<![A-Za-z\d)%])-|(?<![\d胜担背肩抱辜欺])负\s?|零下\s?|(?<![\d)%]\ )(?<![-A-Za-z])(?<!tested\ )
        (?i:negative|minus)\s
    )?
    (?P<currency>[$€£¥￥₹]\s?|(?:{_CODES})\s?)?
    (?:
        (?:(?P<whole>\d++)\s?)?\\frac\s?\{{(?P<top>[^{{}}]{{1,80}}|[^{{}}]{{0,80}}\{{[^{{}}]{{0,80}}\}}[^{{}}]{{0,80}})\}}
            \s?\{{(?P<bottom>(?:[^{{}}]|\{{[^{{}}]{{0,80}}\}}){{1,80}})\}}
      | (?:(?P<whole2>\d++)[ 又])?(?P<top2>\d++)/(?P<bottom2>{_DIGITS})
      | (?P<bottom3>\d++)分之(?P<top3>\d++)
      | (?P<plain>{_DECIMAL})
        (?:\s?[×x*]\s?10{_EXPONENT % "tens"} | {_EXPONENT % "power"} | (?P<unreadable>\^[{{(]?[-\w./]*+))?
    )
    (?P<scales>
        (?:[ -]?{_SCALE})++
        (?:(?<=illion)\ \d{{1,3}}\ (?:million|thousand)\b){{0,2}}
        (?:(?<=[百千万亿])零?\d++(?:[十百千万亿]++(?![克米瓦])|(?![\d.]))){{0,4}}
    )?
    # A capital letter alone may be a unit, as in 300K, so it needs a currency or a plural: $3M, 3M users.
    (?:
        (?P<letter>(?(currency)(?i:[mbt]n|mm|[kmbt])|(?:k|bn|[KMB](?=\ (?:people|[a-z]{{3,}}s)\b))))(?![A-Za-zΩ])
    )?
    """,
    re.VERBOSE,
)
_PART = re.compile(rf"(零?)(\d+)|([十百千万亿]|{'|'.join(_ENGLISH)})", re.IGNORECASE)


def numbers_in(text: str) -> Iterator[Fraction | None]:
    """Each number in order. None stands for one whose value is not read, such as √7 or 3:30."""
    for token in _TOKEN.finditer(_plain(text)):
        if token["name"]:
            continue
        try:
            yield None if token["other"] or token["unreadable"] or len(token[0]) > _MOST_DIGITS else _value(token)
        except (ValueError, ZeroDivisionError):
            yield None


def _plain(text: str) -> str:
    text = re.sub(r"[¼-¾⅐-⅞]", lambda found: " " + unicodedata.normalize("NFKC", found[0]), text).translate(_PLAIN)
    text = re.sub(r"(?<=\d)[⁰¹²³⁴-⁹⁻]+", lambda found: "^" + found[0].translate(_RAISED), text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _value(token: re.Match[str]) -> Fraction:
    def read(*groups: str) -> Fraction:
        digits = next(filter(None, token.group(0, *groups)[1:]), "0").replace(",", "").strip()
        if not re.fullmatch(rf"[-+]?{_DECIMAL}", digits):
            raise ValueError(digits)
        return Fraction(digits)

    if token["plain"]:
        value = read("plain") * Fraction(10) ** int(read("tens"))
        if token["power"]:
            if len(token["plain"]) > 20 or not token["plain"].replace(".", "").isdigit():
                raise ValueError(token[0])
            value **= int(token["power"])
    else:
        value = read("whole", "whole2") + read("top", "top2", "top3") / read("bottom", "bottom2", "bottom3")
    value = _scaled(value, token["scales"] or "") * 10 ** _POWERS.get((token["letter"] or "").lower(), 0)
    return Fraction(-value if token["sign"] else value)


def _scaled(first: Fraction, scales: str) -> Fraction:
    """A scale multiplies all before it that is smaller, so 1亿2千万 is 1亿 + (2千)万. 3万5 is short for 3万5千."""
    terms = [(first, 0)]  # each with the power of its last scale
    parts = _PART.findall(scales)
    for _, digits, scale in parts:
        if digits:
            terms.append((Fraction(digits), 0))
            continue
        power = _POWERS[scale.lower()]
        (total, _) = terms.pop()
        while terms and terms[-1][1] < power:
            total += terms.pop()[0]
        terms.append((total * 10**power, power))
    if parts and len(parts[-1][1]) == 1 and not parts[-1][0]:
        terms[-1] = terms[-1][0] * 10 ** (terms[-2][1] - 1), 0
    return sum((value for value, _ in terms), Fraction())


_BOXED = re.compile(r"\\boxed\s?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}+\}){1,200}+)\}")


class Number(ComparisonCheck):
    """The number equals the value. Text must hold just one number, unless `pick` says which to take."""

    check: Literal["number"]
    tolerance: float = Field(0, ge=0, description="The difference allowed, either way.")
    pick: Literal["only", "last"] = Field(
        "only", description="`last` takes the final number of a worked answer, or the one in its last `\\boxed{}`."
    )

    def wanted(self, value: Any) -> Fraction:
        numbers = set(numbers_in(as_text(value)))
        if len(numbers) != 1 or (number := numbers.pop()) is None:
            raise ValueError(f"{shown(value)} is not one number")
        return number

    def compare(self, found: Any, wanted: Fraction) -> CheckResult:
        numbers = self._candidates(as_text(found))
        if len(numbers) > 1:
            hint = " To take the final one, write `pick: last`." if self.pick == "only" else ""
            raise MissingValue(f"{shown(found)} holds several numbers.{hint}")
        number = next(iter(numbers), None)
        if number is None:
            if found == "":
                raise MissingValue("The answer is empty.")
            raise MissingValue(f"{shown(found)} {'ends in' if self.pick == 'last' else 'holds'} no plain number.")
        margin = f" ± {self.tolerance:g}" if self.tolerance else ""
        # Fractions, so that 0.3 is within 0.1 of 0.2.
        held = abs(number - wanted) <= Fraction(str(self.tolerance))
        return CheckResult(held, f"Expected {_decimal(wanted)}{margin}, got {_decimal(number)}.")

    def _candidates(self, text: str) -> set[Fraction | None]:
        if self.pick == "only":
            return set(numbers_in(text))
        boxed = _BOXED.findall(text)
        if boxed:
            return set(numbers_in(boxed[-1]))
        return set(list(numbers_in(text))[-1:])


def _decimal(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator
