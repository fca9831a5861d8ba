"""A small retrieval agent. It ranks the handbook's paragraphs, and answers with their sentences, each cited."""

import math
import re
from pathlib import Path

ROOM = 3  # sentences


def words(text):
    return {word[:5].rstrip("s") for word in re.findall(r"[a-z]{4,}", text.lower())}


PASSAGES = [
    {"id": f"{path.stem}-{number}", "doc": path.name, "text": paragraph.strip()}
    for path in sorted((Path(__file__).parent / "handbook").glob("*.md"))
    for number, paragraph in enumerate(path.read_text(encoding="utf-8").split("\n\n")[1:], 1)
]


def relevance(question, text):
    """Shared words, each weighted by how rare it is in the handbook."""
    shared = words(question) & words(text)
    return sum(math.log(len(PASSAGES) / sum(word in words(other["text"]) for other in PASSAGES)) for word in shared)


def retrieve(question):
    passage = max(PASSAGES, key=lambda passage: relevance(question, passage["text"]))
    return passage, [sentence.strip(". ") for sentence in passage["text"].split(". ")]


def record(passage, sentences, notice=""):
    cut_off = len(sentences) > ROOM
    text = " ".join(f"{sentence} [{passage['id']}]." for sentence in sentences[:ROOM]) + (notice if cut_off else "")
    return {"answer": text, "evidence": [passage], "completeness": "partial" if cut_off else "complete"}


def thorough(question):
    """Gives the whole paragraph, and says so if it runs out of room."""
    return record(*retrieve(question), notice=" This answer is incomplete.")


def terse(question):
    """Keeps only the sentences that match the question best."""
    passage, sentences = retrieve(question)
    matches = [len(words(question) & words(sentence)) for sentence in sentences]
    return record(passage, [text for text, match in zip(sentences, matches, strict=True) if match == max(matches)])
