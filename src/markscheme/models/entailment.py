"""Runs a Hugging Face entailment model. Needs the `local` extra."""

import re
import threading
from functools import cache
from typing import Any

HAN = re.compile("[\u4e00-\u9fff]")
_LOCK = threading.Lock()
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_TOKENS_PER_PASS = 2048  # bounds memory and the padding that a long text forces on short ones
# The English vocabularies that were checked have up to 3,237 Chinese characters, and the multilingual ones over 6,700.
_CHINESE_CHARACTERS = 5000


@cache
def _load(name: str) -> tuple[Any, Any, int]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    # Some are published in half precision, which is slow on a CPU.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    labels = {label.lower(): index for index, label in model.config.id2label.items()}
    if "entailment" not in labels:
        raise ValueError(f"it is not an entailment model: its labels are {', '.join(labels)}")
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    return tokenizer, model.to(device).eval(), labels["entailment"]


@cache
def _reads_chinese(name: str) -> bool:
    tokenizer, _, _ = _load(name)
    return len(set(HAN.findall(tokenizer.decode(list(range(len(tokenizer))))))) >= _CHINESE_CHARACTERS


def score(name: str, pairs: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """For each (text, claim): the highest probability of entailment over windows of the text, and its sentences.

    These models were trained on single sentences, and can miss even a word-for-word match inside a paragraph.
    """
    with _LOCK:
        tokenizer, model, label = _load(name)
        longest = min(tokenizer.model_max_length, model.config.max_position_embeddings)
        results: list[dict[str, Any]] = []
        windows: list[tuple[int, dict[str, list[int]]]] = []
        for index, (text, claim) in enumerate(pairs):
            claim_tokens = len(tokenizer(claim)["input_ids"])
            if claim_tokens > longest // 2:
                limit = f"The claim has {claim_tokens} tokens, and `{name}` takes {longest // 2}. Shorten it."
                results.append({"refused": limit})
                continue
            size = longest - claim_tokens - 8
            whole = _windows(tokenizer, text, size)
            sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text) if any(map(str.isalpha, sentence)))
            pieces = [*whole, *(piece for sentence in sentences for piece in _windows(tokenizer, sentence, size))]
            parts = [tokenizer(piece, claim) for piece in dict.fromkeys(pieces)]
            windows += [(index, dict(part)) for part in parts]
            tokens = sum(len(part["input_ids"]) for part in parts)
            results.append({"entailment": 0.0, "windows": len(whole), "tokens": tokens})
            if HAN.search(text + claim):
                results[-1]["reads_chinese"] = _reads_chinese(name)

        windows.sort(key=lambda window: len(window[1]["input_ids"]), reverse=True)
        while windows:
            count = max(1, _TOKENS_PER_PASS // len(windows[0][1]["input_ids"]))
            batch = windows[:count]
            windows = windows[count:]
            probabilities = _entailment(tokenizer, model, label, [encoded for _, encoded in batch])
            for (index, _), probability in zip(batch, probabilities, strict=True):
                # Rounded, because the last digits depend on what else is in the batch.
                results[index]["entailment"] = max(results[index]["entailment"], round(probability, 4))
        return results


def _windows(tokenizer: Any, text: str, size: int) -> list[str]:
    """Pieces of at most `size` tokens, overlapping by a quarter, that cover the whole text."""
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    if len(spans) <= size:
        return [text]
    step = size - size // 4
    starts = [*range(0, len(spans) - size, step), len(spans) - size]
    return [text[spans[start][0] : spans[start + size - 1][1]] for start in starts]


def _entailment(tokenizer: Any, model: Any, label: int, encoded: list[dict[str, list[int]]]) -> list[float]:
    import torch

    with torch.inference_mode():
        logits = model(**tokenizer.pad(encoded, return_tensors="pt").to(model.device)).logits
    return list(logits.float().softmax(-1)[:, label].tolist())
