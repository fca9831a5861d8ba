"""Personal data in logs. Every value here is made up."""

import ipaddress
import json
import random
import re

import pytest
from stdnum import iban, luhn
from stdnum.cn import ric

from markscheme.importers.logs.masking import Masker

IS_WELL_FORMED = {
    "email address": lambda text: re.fullmatch(r"\w+@example\.com", text),
    "phone number": lambda text: re.fullmatch(r"\+1-[2-9]\d\d-555-01\d\d|14000\d{6}", text),
    "card number": lambda text: len(text) == 16 and luhn.is_valid(text),
    "identity number": lambda text: ric.is_valid(text) or re.fullmatch(r"900-\d\d-\d{4}", text),
    "IBAN": iban.is_valid,
    "IP address": lambda text: not ipaddress.ip_address(text).is_global,
    "key": lambda text: text.startswith("masked-key-"),
}
PERSONAL = [
    ("email address", "Write to <ana.li+shop@mail.example.org>."),
    ("email address", "我的邮箱是<wang_88@example.cn>，谢谢"),
    ("email address", "<josé@example.es>"),
    ("phone number", "my cell's <6505551234>"),
    ("phone number", "It is <(415) 555-2671>."),
    ("phone number", "Try <+44 20 7946 0958> after 5"),
    ("phone number", "Try <020 7946 0958>"),
    ("phone number", "call me at <4155552671>"),
    ("phone number", "请打<13812345678>找我"),
    ("phone number", "请打<１３８１２３４５６７８>"),
    ("phone number", "2026-03-01 <138 1234 5678> 3次"),
    ("phone number", "座机<010-62345678>"),
    ("phone number", "订单 20260301 的电话 <+86 138-1234-5678>"),
    ("card number", "Charge <4111 1111 1111 1111> 12/28"),
    ("card number", "<378282246310005>, please"),
    ("card number", "卡号<6222 0212 3456 7890 123>"),
    ("identity number", "身份证<11010519491231002X>。"),
    ("identity number", "Mine is <078-05-1120>."),
    ("identity number", "NI: <AB 12 34 56 C>"),
    ("identity number", "passport no. <E12345678>"),
    ("IBAN", "Pay <DE89 3704 0044 0532 0130 00> soon"),
    ("IBAN", "Pay <BE68 5390 0754 7034> then tell me"),
    ("IP address", "from <203.0.113.9>:8080."),
    ("IP address", "from <2001:db8:85a3::8a2e:370:7334>"),
    ("key", "It fails with <sk-proj-" + "Ab3" * 10 + ">!"),
    ("key", "Authorization: Bearer <abcDEF123456xyz>"),
    ("key", "my password is <hunter22>."),
    ("key", "postgres://app:<s3cret>@db/main"),
]
ORDINARY = [
    "Order #W2378156 has the items 1151293680 and 4983901480.",
    '{"Smartphone": "1801728040", "Headphones": 6992792935}',
    "Order number 13812345678 and 订单号：4111111111111111",
    "Order 112-3456789-1234567 cost $1,299.00, or ¥13999.",
    "On 2026-03-01 at 10:30:45, or 01.03.2026, or 20260301123045.",
    "Tracking 1Z999AA10123456784, ISBN 978-0-306-40615-7, zip 94105-1234.",
    "Version 1.2.3.4 of logo@2x.png is at 127.0.0.1; see std::vector and a[1::2].",
    "The sizes are 100 200 300 400 and 3.14159265358979.",
    "My password is wrong, and the token: expired. Use sk-learn-compatible-estimators.",
    "550e8400-e29b-41d4-a716-446655440000 at 1772359200000",
]


@pytest.mark.parametrize(("kind", "marked"), PERSONAL)
def test_a_value_becomes_a_well_formed_placeholder_and_the_rest_stays(kind, marked):
    before, value, after = re.split("[<>]", marked)
    masker = Masker()
    masked = masker.masked(before + value + after)
    placeholder = masked.removeprefix(before).removesuffix(after)
    assert (masker.kinds, before + placeholder + after) == ({placeholder: kind}, masked)
    assert placeholder != value
    assert IS_WELL_FORMED[kind](placeholder)


@pytest.mark.parametrize("text", ORDINARY)
def test_order_numbers_prices_and_dates_stay(text):
    assert Masker().masked(text) == text


def test_one_value_gets_one_placeholder_however_and_wherever_it_is_written():
    record = ["(415) 555-2671", '{"to": 4155552671, "note": "Ring\\n415.555.2671"}', "+1 415 555 2671", "415-555-2672"]
    first, arguments, international, other = Masker().masked(record)
    assert json.loads(arguments) == {"to": first, "note": f"Ring\n{first}"}
    assert Masker().masked("415-555-2671") == first == international != other
    assert Masker().masked("+86 138 1234 5678") == Masker().masked("13812345678")


def test_values_are_found_in_any_order_and_company():
    draw = random.Random(0)
    for _ in range(200):
        chosen = [marked for _, marked in draw.sample(PERSONAL, 3)]
        text = draw.choice(["\n", " And then. ", "。然后。"]).join(draw.sample([*chosen, *ORDINARY[:2]], 5))
        masked = Masker().masked(re.sub("[<>]", "", text))
        assert ORDINARY[0] in masked
        for value in re.findall("<(.*?)>", text):
            assert value not in masked.replace(ORDINARY[1], ""), masked


def test_times_and_fractions_are_not_phone_numbers():
    draw = random.Random(0)
    for _ in range(500):
        clock = f"{draw.randrange(24):02}:{draw.randrange(60):02}:{draw.randrange(12):02}"
        record = {
            "time": f"2026-12-29T{clock}.{draw.randrange(10**6):06}+00:00",
            "line": f"2026-12-29 {clock}.{draw.randrange(10**9):09} started",
            "score": f"It scored {draw.random():.{draw.randrange(6, 14)}f}.",
        }
        assert Masker().masked(record) == record


def test_a_phone_number_after_a_time_is_masked():
    masked = Masker().masked("At 10:05 020 7946 0958 rang, and at 10:06:13812345678.")

    assert re.fullmatch(r"At 10:05 \+1-\d{3}-555-01\d\d rang, and at 10:06:14000\d{6}\.", masked)
