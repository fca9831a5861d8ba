"""Which texts are alike, by the words that they share. It needs no model, and reads Chinese as well as English."""

import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from markscheme.core.text import CJK

Vectors = NDArray[np.float32]

_TOKEN = re.compile(rf"[{CJK}]|[^\W_{CJK}]+")
_HAS_DIGIT = re.compile(r"\d")
_IS_CJK = re.compile(f"[{CJK}]")
_STEM = 5  # letters of a word that are compared for its topic, so that `refund` is like `refunded`
_TOPIC_CHARS = 2000  # of a longer text, the start and the end give its topic
_SAMPLE_DIMENSIONS = 256  # 1 KB for each text
_GROUP_DIMENSIONS = 4096
_NEARLY_AS_FAR = 0.9
_LEAST_LIKENESS = 0.15  # the mean cosine between two groups that are joined
_MOST_LINKED = 2000  # texts that are compared each with each


def tokens(text: str) -> list[str]:
    """Words in lower case. Each Chinese character is one."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


def near_duplicates(texts: Sequence[str], threshold: float = 0.75) -> list[list[int]]:
    """Groups of two or more positions, each in order. Every text of a group is a near copy of the group's first.

    That is, of the words and pairs of neighbouring words in either text, this share is in both. Numbers are words.
    """
    sets = [_words_and_pairs(text) for text in texts]
    frequency = Counter(feature for features in sets for feature in features)
    groups: dict[int, list[int]] = {}
    firsts_with: dict[int, list[int]] = {}
    for position, features in enumerate(sets):
        # Two sets that are this alike must share one of their rarest features, so no others are looked up.
        needed = len(features) - math.ceil(threshold * len(features) - 1e-9) + 1
        rarest = sorted(features, key=lambda feature: (frequency[feature], feature))[:needed]
        candidates = sorted({first for feature in rarest for first in firsts_with.get(feature, ())})
        first = next((first for first in candidates if _overlap(sets[first], features) >= threshold), None)
        if first is None:
            groups[position] = [position]
            for feature in rarest:
                firsts_with.setdefault(feature, []).append(position)
        else:
            groups[first].append(position)
    return [group for group in groups.values() if len(group) > 1]


def _words_and_pairs(text: str) -> frozenset[int]:
    words = tokens(text) or [text.strip()]
    return frozenset(map(_hash, [*words, *map(" ".join, pairwise(words))]))


def _overlap(first: frozenset[int], second: frozenset[int]) -> float:
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)


def diverse_sample(texts: Iterable[str], count: int, size: int) -> list[int]:
    """The positions of `size` of the `count` texts, so that every topic has one before any has two.

    Each step takes the first text that is about as far from those already taken as the farthest is. Give the texts in
    a random order: among uncovered topics the common ones then tend to come first.
    """
    vectors = np.zeros((count, _SAMPLE_DIMENSIONS), np.float32)
    for position, text in enumerate(texts):
        vectors[position] = _vector(dict.fromkeys(_topic_words(text), 1.0), _SAMPLE_DIMENSIONS)
    distances = np.ones(count, np.float32)
    taken: list[int] = []
    for _ in range(min(size, count)):
        position = int(np.argmax(distances >= _NEARLY_AS_FAR * distances.max()))
        taken.append(position)
        np.minimum(distances, np.maximum(0, 1 - vectors @ vectors[position]), out=distances)
        distances[position] = -1
    return taken


def similar_groups(texts: Sequence[str]) -> list[list[int]]:
    """Groups of positions, by topic, the largest first. Every text is in one, and the most typical comes first."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if len(texts) < 2:
        return [[0]] if texts else []
    words = [_topic_words(text) for text in texts]
    frequency = Counter(word for own in words for word in own)
    # A word that most texts have says little, and so does one that no other has.
    weights = {word: math.log(1 + len(texts) / max(count, 2)) for word, count in frequency.items()}

    def vector(position: int) -> Vectors:
        return _vector({word: weights[word] for word in words[position]}, _GROUP_DIMENSIONS)

    linked = sorted(np.random.default_rng(0).permutation(len(texts))[:_MOST_LINKED].tolist())
    vectors = np.array([vector(position) for position in linked])
    distances = squareform(np.maximum(0, 1 - vectors @ vectors.T), checks=False)
    numbers = hierarchy.fcluster(hierarchy.linkage(distances, "average"), 1 - _LEAST_LIKENESS, "distance") - 1
    centres = np.array([vectors[numbers == number].mean(axis=0) for number in range(numbers.max() + 1)])

    number_of = dict(zip(linked, numbers.tolist(), strict=True))
    members: dict[int, list[tuple[float, int]]] = {}
    for position in range(len(texts)):
        own = vector(position)
        used = np.flatnonzero(own)
        likeness = centres[:, used] @ own[used]
        nearest = int(likeness.argmax())
        number = number_of.get(position, nearest if likeness[nearest] >= _LEAST_LIKENESS else -1 - position)
        members.setdefault(number, []).append((-float(likeness[max(number, 0)]), position))
    return sorted(([position for _, position in sorted(own)] for own in members.values()), key=len, reverse=True)


def _topic_words(text: str) -> set[str]:
    """Stems, and Chinese characters alone and in pairs. Numbers and ids say nothing of a topic."""
    if len(text) > _TOPIC_CHARS:
        text = f"{text[: _TOPIC_CHARS // 2]} {text[-_TOPIC_CHARS // 2 :]}"
    words = [word[:_STEM] for word in tokens(text) if not _HAS_DIGIT.search(word)]
    pairs = [] if text.isascii() else [a + b for a, b in pairwise(words) if _IS_CJK.match(a) and _IS_CJK.match(b)]
    return {*words, *pairs} or {""}


def _vector(weights: dict[str, float], dimensions: int) -> Vectors:
    """Of length 1. Words share dimensions by their hash, with signs that let the collisions cancel out."""
    vector = np.zeros(dimensions, np.float32)
    for word, weight in weights.items():
        hashed = _hash(word)
        vector[hashed % dimensions] += weight if hashed >> 31 else -weight
    vector /= math.sqrt(vector @ vector) or 1
    return vector


def _hash(word: str) -> int:
    return zlib.crc32(word.encode("utf-8", "replace"))
