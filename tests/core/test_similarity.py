import random
from itertools import pairwise

from markscheme.core.similarity import diverse_sample, near_duplicates


def test_near_copies_are_grouped_in_english_and_chinese_and_other_numbers_are_not():
    texts = [
        "Where is my order?",
        "我的订单现在到哪里了",
        "2 + 2",
        "where is my ORDER please",
        "3 + 5",
        "我的订单现在到哪里了呢？",
    ]
    assert near_duplicates(texts) == [[0, 3], [1, 5]]


def test_the_index_finds_what_comparing_each_with_each_finds():
    draw = random.Random(0)
    for _ in range(50):
        words = [draw.choices("abcde", k=draw.randint(1, 9)) for _ in range(40)]
        sets = [{*own, *pairwise(own)} for own in words]
        threshold = draw.choice([0.5, 0.6, 0.75, 1])
        groups = {}
        for position, own in enumerate(sets):
            alike = (first for first in groups if len(sets[first] & own) / len(sets[first] | own) >= threshold)
            groups.setdefault(next(alike, position), []).append(position)
        found = near_duplicates([" ".join(own) for own in words], threshold)
        assert found == [group for group in groups.values() if len(group) > 1]


def test_a_sample_never_takes_a_text_twice_even_where_all_are_the_same():
    assert diverse_sample(["same"] * 5 + [""], 6, 9) == [0, 5, 1, 2, 3, 4]
