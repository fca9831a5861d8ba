"""Replaces personal data and keys with placeholders of the same kind.

A placeholder is made from a short hash of the value, so one value gets the same one in every record and every import.
The hash is too short to say which value it was. Placeholders come from ranges that are given to nobody.
"""

import hashlib
import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import phonenumbers
from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.ca import sin
from stdnum.cn import ric
from stdnum.es import dni
from stdnum.in_ import aadhaar

from markscheme.core.jsontext import as_text
from markscheme.core.messages import parsed_arguments
from markscheme.core.traces.parts import snake_case

# One character for one, so that places in the text stay the same.
_AS_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0xA0: 32, 0x3000: 32, 0x2011: 45, 0x2013: 45}
_CONTEXT_CHARS = 30
_START = r"(?<![A-Za-z0-9])(?<![0-9][.-])"
_END = r"(?![A-Za-z0-9]|[.-][0-9])"

_SECRET_NAME = r"(?:api[ _-]?key|access[ _-]?key|secret(?:[ _-]?key)?|token|passw(?:or)?d|passcode|密码|密钥)"
_ENDS_WITH_SECRET_NAME = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
_LINKING_WORDS = r"(?:[\W_]|no\b|num(?:ber)?s?|ids?|code|is|'s|was|me|us|at|on|[号码是为编])*$"
_NAMES_A_THING = re.compile(
    r"(?:(?<![a-z])(?:order|ord|inv|invoice|tracking|ticket|booking|confirmation|ref(?:erence)?|sku|item|product|serial"
    rf"|transaction|timestamp|isbn|price|amount|total|version|build|v)s?|订单|单号|运单|流水|金额|版本){_LINKING_WORDS}"
    r"|[$€£¥￥#] ?$",
    re.IGNORECASE,
)
_NAMES_A_PHONE = re.compile(
    r"(?:(?<![a-z])(?:(?:tele|cell)?phone|tel|mobile|cell|call|text|reach|fax|whatsapp|my number)"
    rf"|电话|手机|座机|联系方式){_LINKING_WORDS}",
    re.IGNORECASE,
)
_NAMES_A_CARD = re.compile(rf"(?:card|visa|amex|卡){_LINKING_WORDS}", re.IGNORECASE)
_NAMES_AN_ID = re.compile(
    rf"(?:ssn|social.security|national.(?:id|insurance)|passport|id.card|aadhaar|\bsin|身份证|护照){_LINKING_WORDS}",
    re.IGNORECASE,
)
_CHINESE_ID = r"[1-8]\d{5} ?(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]) ?\d{3}[\dXx]"
_CHINESE_MOBILE = re.compile(r"(?:86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}")
_US_PHONE = re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}")
_DATE = re.compile(r"\d{4}([-.])\d\d?\1\d\d?\b|\d\d?([-.])\d\d?\2\d{4}\b")
_TRUNK_REGIONS = ("CN", "GB", "DE", "FR", "JP", "AU", "IN", "TW", "KR", "NL")  # their national numbers begin with 0


def _hashed(value: str, below: int) -> int:
    return int.from_bytes(hashlib.sha256(value.encode("utf-8", "replace")).digest()[:8]) % below


@lru_cache(64)
def _follows(words: re.Pattern[str], before: str) -> bool:
    return words.search(before) is not None


def _digits(text: str) -> str:
    return text if text.isdigit() else re.sub(r"\D", "", text)


def _key(text: str, before: str) -> str | None:
    return f"masked-key-{_hashed(text, 10**6):06}"


def _named_key(text: str, before: str) -> str | None:
    """After a word such as `password`, an ordinary word is no password."""
    return _key(text, before) if re.search(r"\d", text) or (len(text) >= 20 and text.isascii()) else None


def _email(text: str, before: str) -> str | None:
    if re.search(r"@\dx\.(?:png|jpe?g|webp|gif)$", text):  # an image for sharp screens
        return None
    return f"user{_hashed(text.lower(), 10**6):06}@example.com"


def _iban(text: str, before: str) -> str | None:
    if not iban.is_valid(text, check_country=False):
        return None
    account = f"TEST00000000{_hashed(iban.compact(text), 10**6):06}"
    return f"GB{iban.calc_check_digits('GB00' + account)}{account}"


def _chinese_id(text: str, before: str) -> str | None:
    """One with a mistyped last digit is still somebody's, unless it is called something else."""
    text = text.replace(" ", "").upper()
    if _follows(_NAMES_A_THING, before) and not ric.is_valid(text):
        return None
    hashed = _hashed(text, 12 * 28 * 1000)
    start = f"1101011900{hashed % 12 + 1:02}{hashed // 12 % 28 + 1:02}{hashed // (12 * 28):03}"
    return start + str(ric.calc_check_digit(start + "0"))


def _other_id(text: str, before: str) -> str | None:
    """The placeholder has the form of a US number, whichever country gave this one."""
    if text.isdigit() and not _follows(_NAMES_AN_ID, before):
        return None
    is_formatted = re.fullmatch(r"\d{3}[ -]\d\d[ -]\d{4}|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", text)
    is_checked = not text.isdigit() and any(kind.is_valid(text) for kind in (cpf, dni, aadhaar, sin))
    if not _follows(_NAMES_AN_ID, before) and (_follows(_NAMES_A_THING, before) or not (is_formatted or is_checked)):
        return None
    hashed = f"{_hashed(re.sub(r'[ .-]', '', text), 10**5):05}"
    return f"900-0{hashed[0]}-{hashed[1:]}"


def _card(text: str, before: str) -> str | None:
    number = _digits(text)
    if not 13 <= len(number) <= 19:
        return None
    is_card = re.match(r"[3-6]|2[2-7]", number) and luhn.is_valid(number) and not _follows(_NAMES_A_THING, before)
    if not is_card and not _follows(_NAMES_A_CARD, before):
        return None
    start = f"400000000{_hashed(number, 10**6):06}"
    return start + str(luhn.calc_check_digit(start))


def _ip_address(text: str, before: str) -> str | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    if address.is_loopback or address.is_unspecified or _follows(_NAMES_A_THING, before):
        return None
    if address.version == 4:
        return str(ipaddress.IPv4Address("198.18.0.0") + _hashed(str(address), 2**17))
    is_code = len(re.findall(r"\w+", text)) < 3  # such as `a::b`, or the slice `[1::2]`
    return None if is_code else str(ipaddress.IPv6Address("2001:db8::") + _hashed(str(address), 2**20))


def _phone(text: str, before: str) -> str | None:
    """Digits alone are a phone number only in the form of a Chinese mobile's, or where they are called one."""
    digits = _digits(text)
    if not 7 <= len(digits) <= 15 or _DATE.match(text):
        return None
    is_named = _follows(_NAMES_A_PHONE, before)
    has_a_form = text.lstrip("(").startswith(("+", "0")) or _CHINESE_MOBILE.fullmatch(text) or _US_PHONE.fullmatch(text)
    if not is_named and (not has_a_form or _follows(_NAMES_A_THING, before)):
        return None
    number: phonenumbers.PhoneNumber | None
    if text.lstrip("(").startswith(("+", "00")):
        number = _parsed(f"+{digits.removeprefix('00')}", None)
        is_phone = number is not None and (not text.startswith("00") or phonenumbers.is_valid_number(number))
    elif _CHINESE_MOBILE.fullmatch(text):
        number = phonenumbers.PhoneNumber(country_code=86, national_number=int(digits[-11:]))
        is_phone = True
    elif digits.startswith("0"):
        readings = filter(None, (_parsed(digits, region) for region in _TRUNK_REGIONS))
        number = next(filter(phonenumbers.is_valid_number, readings), None)
        is_phone = number is not None and not text.isdigit()
    else:
        number = _parsed(digits, "US")
        is_phone = bool(_US_PHONE.fullmatch(text))
    if not is_phone and not is_named:
        return None
    national = str(number.national_number) if number else digits.lstrip("0")
    if number and number.country_code == 86 and re.fullmatch(r"1\d{10}", national):
        return f"14000{_hashed(national, 10**6):06}"
    hashed = _hashed(national, 800 * 100)
    return f"+1-{200 + hashed // 100}-555-01{hashed % 100:02}"


def _parsed(text: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
    return number if phonenumbers.is_possible_number(number) else None


@dataclass(frozen=True, eq=False)
class _Rule:
    kind: str
    sign: str  # a quick pattern, without which the text has no match
    pattern: str  # its last group, or the whole match, is the value
    placeholder: Callable[[str, str], str | None]  # from the value and the text before it; None if it is no such value
    may_run_on: bool = False  # its groups of digits may be followed by another number's


_MANY_DIGITS = r"\d(?:[ ().-]{0,2}\d){5}"
_NO_TIME_OR_FRACTION = r"(?!(?<=\d:)\d\d(?!\d)|0\.\d+(?!\.?\d))"  # 14:14:05.991244 and 0.2079460958
# Where two match at one place, the earlier wins.
_RULES = [
    _Rule("key", "-----BEGIN", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]{1,8000}(?:-----END [A-Z ]+-----)?", _key),
    _Rule(
        "key",
        r"[\w-]{16}",
        r"(?<![\w-])(?:(?:sk|pk|rk|xai|glpat|xox[a-z])[-_]|(?:gh[pousr]|github_pat|hf|gsk|npm|lsv2|whsec)_|AIza|A[KS]IA"
        r"|LTAI)(?=[\w-]{0,200}[A-Z\d])[\w-]{16,}|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        _key,
    ),
    _Rule("key", "://", r"://[^\s:/@]{0,100}:([^\s/@]{1,200})@", _key),
    _Rule(
        "key",
        r"(?i)key|secret|token|pass|bearer|密",
        rf"(?i)(?:{_SECRET_NAME}[\"']? ?(?:[:=是为]|is\b:?)|bearer) ?[\"']?([\w@#$%^&*+/=~!.-]{{5,500}}[\w#$%*=!])",
        _named_key,
    ),
    _Rule(
        "email address",
        "@",
        r"(?<![\w.%+À-ɏ-])[\w%+À-ɏ-][\w.%+'À-ɏ-]{0,63}@(?:[A-Za-z\d-]{1,63}\.){1,8}[A-Za-z]{2,24}",
        _email,
    ),
    _Rule("IBAN", r"[A-Za-z]{2}\d\d", r"(?i)\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b", _iban, True),
    _Rule("identity number", _MANY_DIGITS, rf"{_START}{_CHINESE_ID}{_END}", _chinese_id),
    _Rule("card number", _MANY_DIGITS, rf"{_START}\d{{4}}(?:[ -]?\d){{9,15}}{_END}", _card, True),
    _Rule("IP address", r"\d\.\d", rf"{_START}\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?!\w|\.\d)", _ip_address),
    _Rule("IP address", r":\w*:", r"(?i)(?<![\w:])(?:[a-f\d]{0,4}:){2,7}[a-f\d]{1,4}(?![\w:])", _ip_address),
    _Rule(
        "identity number",
        _MANY_DIGITS,
        rf"{_START}(?<!\+)(?:[A-Z]{{2}} ?\d\d ?\d\d ?\d\d ?[A-D]|\d{{3}}[ -]\d\d[ -]\d{{4}}"
        r"|\d{3}\.\d{3}\.\d{3}-\d\d"
        rf"|[A-Z]{{0,2}}\d{{7,18}}[A-Z]?|(?<!\d )\d{{4}} \d{{4}} \d{{4}}(?! \d)){_END}",
        _other_id,
    ),
    _Rule(
        "phone number",
        _MANY_DIGITS,
        rf"{_START}{_NO_TIME_OR_FRACTION}(?!\d \d \d )\(?\+?\d(?:[ ().-]{{0,2}}\d){{6,16}}{_END}",
        _phone,
        True,
    ),
]
_SIGNS = {rule.sign: re.compile(rule.sign, re.ASCII) for rule in _RULES}
_PATTERNS = {rule: re.compile(rule.pattern, re.ASCII) for rule in _RULES}


@dataclass(frozen=True)
class _Found:
    start: int
    end: int
    kind: str
    placeholder: str


class Masker:
    """Masks the texts of one record."""

    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}  # by placeholder
        self._spellings: dict[str, str] = {}  # placeholders of values that are known only from the words before them
        self._masked: dict[tuple[str, str], str] = {}

    def masked(self, record: Any) -> Any:
        """A number that is called a phone number in one place is masked in every other place too."""
        result = self._value(record, "")
        if self._spellings:
            self._masked.clear()
            result = self._value(record, "")
        return result

    def _value(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {self._value(name, ""): self._value(item, str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, key) for item in value]
        if isinstance(value, int) and value >= 10**6:
            masked = self._text(str(value), key)
            return int(masked) if masked.isdigit() else masked
        if not isinstance(value, str) or (len(value) < 16 and value.isalpha() and not _is_secret(value, key)):
            return value
        if (value, key) not in self._masked:
            self._masked[value, key] = self._json_or_text(value, key)
        return self._masked[value, key]

    def _json_or_text(self, text: str, key: str) -> str:
        """JSON stays JSON, and its escapes hide nothing."""
        parsed = parsed_arguments(text) if text.startswith(("{", "[")) else text
        if isinstance(parsed, str):
            return self._text(text, key)
        masked = self._value(parsed, key)
        return text if masked == parsed else as_text(masked)

    def _text(self, text: str, key: str) -> str:
        """`key` is the name that the text stands under, which may say what it is."""
        if _is_secret(text, key):
            places = [_Found(0, len(text), "key", _key(text, "") or "")]
        else:
            places = self._places(text if text.isascii() else text.translate(_AS_ASCII), key)
        pieces = []
        end = 0
        for found in sorted(places, key=lambda found: found.start):
            self.kinds[found.placeholder] = found.kind
            pieces += [text[end : found.start], found.placeholder]
            end = found.end
        return "".join([*pieces, text[end:]])

    def _places(self, text: str, key: str) -> list[_Found]:
        signs = {sign for sign, pattern in _SIGNS.items() if pattern.search(text)}
        places: list[_Found] = []
        for rule in (rule for rule in _RULES if rule.sign in signs):
            found = list(_matches(rule, text, key))
            for item in found if rule.placeholder in (_phone, _named_key, _other_id) else ():
                value = text[item.start : item.end]
                self._spellings[value if item.kind == "key" else _digits(value)[-10:]] = item.placeholder
            text = _blanked(text, found)
            places += found
        for match in re.finditer(r"[\w@#$%^&*+/=~!-]{6,}", text, re.ASCII) if self._spellings else ():
            placeholder = self._spellings.get(match[0][-10:] if match[0].isdigit() else match[0])
            if placeholder:
                places.append(_Found(*match.span(), self.kinds.get(placeholder, "phone number"), placeholder))
        return places


def _is_secret(text: str, key: str) -> bool:
    return bool(key and text) and " " not in text and _follows(_ENDS_WITH_SECRET_NAME, key)


def _matches(rule: _Rule, text: str, key: str) -> Iterator[_Found]:
    position = 0
    while match := _PATTERNS[rule].search(text, position):
        start, position = match.span(match.lastindex or 0)
        before = (f"{snake_case(key[-_CONTEXT_CHARS:])} " if start < _CONTEXT_CHARS else "") + text[
            max(0, start - _CONTEXT_CHARS) : start
        ]
        ends = [position]
        if rule.may_run_on:
            ends += [end for end in range(position - 1, start, -1) if text[end] == " "]
            position = ends[-1]  # another value may begin in the next group
        for end in ends:
            placeholder = rule.placeholder(text[start:end], before)
            if placeholder:
                yield _Found(start, end, rule.kind, placeholder)
                position = end
                break


def _blanked(text: str, found: list[_Found]) -> str:
    """So that no later rule finds a part of these."""
    pieces = []
    end = 0
    for item in found:
        pieces += [text[end : item.start], "\n" * (item.end - item.start)]
        end = item.end
    return "".join([*pieces, text[end:]])
