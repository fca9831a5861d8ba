"""The speed workload in pydantic-evals, with its default client. It runs in an environment of its own."""

import json
import sys
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, LLMJudge
from pydantic_evals.reporting import EvaluationReportAdapter

url, concurrency = sys.argv[1], int(sys.argv[2])
provider = OpenAIProvider(base_url=url, api_key="none")
agent = Agent(OpenAIChatModel("product", provider=provider))


async def answer(question):
    return (await agent.run(question)).output


rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
judge = LLMJudge("It answers the question.", OpenAIChatModel("judge", provider=provider), include_input=True)
cases = [Case(name=row["id"], inputs=row["input"]) for row in rows]
report = Dataset(name="speed", cases=cases, evaluators=[Contains("yes"), judge]).evaluate_sync(
    answer, max_concurrency=concurrency, progress=False
)
Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report, fallback=str))
passed = sum([result.value for result in case.assertions.values()] == [True, True] for case in report.cases)
print(json.dumps({"runs": [{"cases": {"pass": passed}}]}))
