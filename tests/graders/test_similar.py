import pytest
from grading import grade, refusal, run
from model_server import Http

import markscheme

VECTORS = {"Paris": [1, 0], "It is Paris.": [4, 3], "Lyon": [0, 2], "No.": [-1, 0]}


@pytest.fixture
def similar(server):
    def reply(request):
        assert request.path == "/v1/embeddings"
        return Http(body={"data": [{"embedding": VECTORS[request.body["input"]]}], "usage": {"prompt_tokens": 500_000}})

    server.reply = reply
    return {"check": "similar", "value": "Paris", "model": server.model("text-embedding-3-small")}


def test_the_score_is_the_cosine_and_each_text_is_paid_for_once(folder, server, similar):
    answers = {"a": "It is Paris.", "b": "Lyon", "c": "No.", "d": "", "e": "It is Paris."}
    found = grade(folder, similar | {"pass_at": 0.8}, answers)
    assert [(item["score"], item["outcome"]) for item in found.values()] == [
        *((0.8, "pass"), (0, "fail"), (0, "fail"), (0, "fail"), (0.8, "pass"))
    ]
    assert len(server.received) == 4
    markscheme.run()
    assert len(server.received) == 4


def test_the_calls_are_estimated_and_priced(folder, similar):
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "Lyon"})}, graders={"g": similar})
    assert markscheme.dry_run().calls == 2
    assert "$0.02" in folder.cli("run").out


def test_of_a_list_the_nearest_counts_and_it_can_decide_a_criterion(folder, similar):
    check = similar | {"value": ["Paris", "Lyon"], "pass_at": 0.9}
    result = run(folder, {"a": "Lyon", "b": "No."}, graders={"g": {"must": "Names a city.", "by": check}})
    assert result.metrics["g"].value == 0.5


def test_a_provider_with_no_embeddings_is_refused(folder):
    assert "has no embeddings" in refusal(folder, {"check": "similar", "value": "a", "model": "anthropic:m"})
