import json
import random

import pytest
from trace_kit import SHAPES

import markscheme

ASKED, REPLY = {"role": "user", "content": "能退款吗？"}, {"role": "assistant", "content": "可以。"}
SYSTEM = {"role": "system", "content": "Be brief."}


def chat(number):
    return {"messages": [{"role": "user", "content": f"q{number}"}, {"role": "assistant", "content": f"a{number}"}]}


def imported(folder, file, out="out", **options):
    """The summary, the cases and the answers."""
    result = markscheme.import_logs(file, folder.path / out, **options)
    return result, *([json.loads(line) for line in path.read_bytes().splitlines()] for path in result.files[1:])


@pytest.mark.parametrize(
    "record",
    [
        [ASKED, REPLY],
        {"messages": [ASKED, REPLY], "tools": []},
        {"messages": [ASKED, REPLY | {"weight": 1}, ASKED | {"content": "Sure?"}, REPLY | {"weight": 0}]},
        {"conversations": [{"from": "human", "value": "能退款吗？"}, {"from": "gpt", "value": "可以。"}]},
        {"request": {"model": "m", "messages": [ASKED]}, "response": {"choices": [{"message": REPLY}]}},
        {"question": "能退款吗？", "answer": "可以。"},
        {"instruction": "能退款吗？", "input": "", "output": "可以。"},
        {"input": [ASKED], "ideal": ["可以。", "行。"]},
        {"item": {"input": "能退款吗？"}, "sample": {"output_text": "可以。"}},
        {
            "traceId": "t",
            "type": "GENERATION",
            "startTime": "2026-01-01T00:00:00Z",
            "input": json.dumps([ASKED]),
            "output": json.dumps(REPLY),
        },
    ],
)
def test_each_format_gives_the_question_and_the_answer(folder, record):
    _, (case,), (answer,) = imported(folder, folder.jsonl("log.jsonl", [record]))
    assert (case["input"], answer["answer"], answer["id"]) == ("能退款吗？", "可以。", case["id"])
    assert markscheme.run(folder.path / "out").runs[0].cases["pass"] == 1


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_trace_gives_one_case_with_its_calls(folder, shape):
    _, (case,), (answer,) = imported(folder, folder.write("log.json", json.dumps(SHAPES[shape], indent=1)))
    assert (case["input"], answer["answer"]) == ("Refund order 4471, please.", "Your refund of 19.50 is on its way.")
    names = [call["function"]["name"] for message in answer["trace"] for call in message.get("tool_calls", [])]
    assert names == ["find_order", "refund", "notify"]


def test_spans_are_grouped_by_trace_wherever_they_are(folder):
    text = json.dumps(SHAPES["otel-genai-console"])
    other = text.replace(SHAPES["otel-genai-console"][0]["context"]["trace_id"], "0xb").replace("4471", "9")
    spans = [*json.loads(text), *json.loads(other)]
    random.Random(1).shuffle(spans)
    result, cases, answers = imported(folder, folder.jsonl("log.jsonl", spans))
    assert sorted(case["input"] for case in cases) == ["Refund order 4471, please.", "Refund order 9, please."]
    assert (result.records, [len(answer["trace"]) for answer in answers]) == (2, [7, 7])


def test_earlier_turns_are_the_input_and_a_new_variant_gets_the_same_messages(folder, server):
    sent = [SYSTEM, ASKED, REPLY, {"role": "user", "content": "{{ 1 + 1 }}?"}]
    imported(folder, folder.jsonl("log.jsonl", [{"messages": [*sent, REPLY]}, chat(1)]))
    file = folder.path / "out/markscheme.yaml"
    file.write_text(file.read_text().replace("# new: {", f'new: {{base_url: "{server.url}", '))
    assert markscheme.run(file).comparisons[0].paired == 2
    short, long = sorted((request.body["messages"] for request in server.received), key=len)
    assert (long, [message["content"] for message in short]) == (sent, ["", "q1"])


def test_the_command_reports_duplicates_and_what_it_skipped(folder):
    rows = [chat(1), chat(1), {"messages": [ASKED]}, {"level": "info"}, chat(2) | {"id": 7}, chat(3) | {"id": 7}]
    folder.write("log.jsonl", "".join(json.dumps(row) + "\n" for row in rows) + '{"messages": [')
    ran = folder.cli("import", "logs", "log.jsonl", "--out", "out")
    assert ran.out.splitlines()[:5] == [
        "Read 7 records and made 3 cases.",
        "Removed 1 duplicate. The first answer to each question was kept.",
        "Skipped 1 record (line 3): it has no answer.",
        "Skipped 1 record (line 4): it is not a record of a known format.",
        "Skipped 1 record (line 7): it is not valid JSON.",
    ]
    assert folder.cli("run", "out", "--json").json["runs"][0]["cases"]["pass"] == 3
    assert folder.cli("import", "logs", "log.jsonl", "--out", "again", "--json").json["cases"] == 3


def test_a_sample_depends_on_the_seed_and_not_on_the_order(folder):
    def drawn(name, numbers, seed):
        _, cases, _ = imported(folder, folder.jsonl("log.jsonl", map(chat, numbers)), name, sample=10, seed=seed)
        return {case["input"] for case in cases}

    first = drawn("a", range(100), 1)
    assert len(first) == 10
    assert first == drawn("b", reversed(range(100)), 1) != drawn("c", range(100), 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_json_list_read_in_pieces_gives_every_record(folder, seed):
    rng = random.Random(seed)
    questions = [f"{n}" + "".join(rng.choices('退"\\\n]}, 😀', k=rng.randrange(3000))) for n in range(100)]
    rows = [{"question": question, "answer": "a", "score": rng.random()} for question in questions]
    file = folder.write("log.json", json.dumps(rows, indent=seed or None, ensure_ascii=bool(seed % 2)))
    assert [case["input"] for case in imported(folder, file)[1]] == questions


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.jsonl", b"", "It is empty."),
        ("log.csv", b"question,answer\na,b\n", "It should be JSON or JSON lines"),
        ("log.json", b'[\n{"question": "a", "answer": "b"},\n{"question": }]', "log.json:3: this is not valid JSON"),
        ("log.json", b'[{"question": "a", "answer": "b"}', "log.json:1: this is not valid JSON"),
        ("log.jsonl", json.dumps([ASKED, REPLY], ensure_ascii=False).encode("gb18030"), "--encoding gb18030"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_nothing_is_written(folder, name, content, message):
    (folder.path / name).write_bytes(content)
    ran = folder.cli("import", "logs", name, "--out", "out")
    assert (ran.code, message in " ".join(ran.err.split()), (folder.path / "out").exists()) == (2, True, False)


def test_no_file_is_overwritten(folder):
    mine = folder.write("out/cases.jsonl", "mine")
    with pytest.raises(markscheme.MarkschemeError, match="already there"):
        imported(folder, folder.jsonl("log.jsonl", [chat(1)]))
    assert (mine.read_text(), list(mine.parent.iterdir())) == ("mine", [mine])
