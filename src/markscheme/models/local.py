"""`local:NAME`: an entailment model as a provider. It gathers waiting requests into batches."""

import asyncio
import importlib.util
import json
from typing import Any

from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.core.jsontext import dumps
from markscheme.core.messages import Message
from markscheme.models.entailment import HAN
from markscheme.models.model import Model
from markscheme.models.provider import Provider
from markscheme.models.request import Reply, Request
from markscheme.usercode import FunctionCall, FunctionRunner

_BATCH = 32
_CHINESE_SHARE = 0.1  # of a text's letters; with less, it only names something in Chinese
MULTILINGUAL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"


def entailment_request(text: str, claim: str) -> Request:
    return Request([Message("premise", text), Message("hypothesis", claim)])


def entailment_in(reply: Reply) -> tuple[float, int]:
    """The probability that the text entails the claim, and the windows that the text was read in."""
    scored = json.loads(reply.text)
    return scored["entailment"], scored["windows"]


def language_error(model: Model, text: str, claim: str, reply: Reply | None = None) -> str | None:
    """Where a model that was not trained on Chinese would judge Chinese text, with verdicts near chance.

    Before it has replied, that is known only of the default model.
    """
    has_chinese = HAN.search(claim) or len(HAN.findall(text)) > _CHINESE_SHARE * sum(map(str.isalpha, text))
    said = json.loads(reply.text) if reply else {}
    if not has_chinese or said.get("reads_chinese", model.name != LocalModel.default_name):
        return None
    return (
        f"`{model.model}` was not trained on Chinese, so it cannot judge Chinese text. "
        f'Use a multilingual model: judge: {{model: "local:{MULTILINGUAL}"}}'
    )


class LocalModel(Provider):
    in_process = entailment_only = batches = free = True
    default_name = "cross-encoder/nli-deberta-v3-base"

    @classmethod
    def check(cls, model: Model) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise MarkschemeError(
                f'`{model.model}` needs the `local` extra. In markscheme\'s folder: pip install ".[local]"'
            )

    def __init__(self, model: Model, functions: FunctionRunner) -> None:
        super().__init__(model, functions)
        self._name = model.name
        self._functions = functions
        self._waiting: list[tuple[tuple[str, str], asyncio.Future[dict[str, Any]]]] = []
        self._turn = asyncio.Semaphore(1024 if functions.parallel else 1)
        self._batches: set[asyncio.Task[None]] = set()

    def body(self, request: Request) -> dict[str, Any]:
        return {"model": self._name} | {item.role: item.text for item in request.messages}

    async def send(self, body: dict[str, Any]) -> Reply:
        done: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._waiting.append(((body["premise"], body["hypothesis"]), done))
        if len(self._waiting) % _BATCH == 1:
            batch = asyncio.create_task(self._score_batch())
            self._batches.add(batch)
            batch.add_done_callback(self._batches.discard)
        scored = await done
        if "refused" in scored:
            raise Pending("claim_too_long", scored["refused"])
        return Reply(dumps(scored), input_tokens=scored["tokens"], output_tokens=0)

    async def _score_batch(self) -> None:
        async with self._turn:
            await asyncio.sleep(0.01)  # let the other attempts' requests arrive
            batch = self._waiting[:_BATCH]
            self._waiting = self._waiting[_BATCH:]
            pairs = [pair for pair, _ in batch]
            try:
                call = FunctionCall("markscheme.models.entailment:score", (self._name, pairs), None)
                returned = await self._functions.call(call)
                failure = returned.error and Stop(f"The model `{self._name}` could not be run. {returned.error}")
            except (Pending, Stop) as lost:
                failure = lost  # type: ignore[assignment]
        for index, (_, done) in enumerate(batch):
            if done.cancelled():
                continue
            if failure:
                done.set_exception(failure)
            else:
                done.set_result(returned.value[index])

    async def close(self) -> None:
        for batch in self._batches:
            batch.cancel()
