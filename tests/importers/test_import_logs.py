import json
import random

import pytest
from folders import REPO

import markscheme

SHAPES = {path.stem: json.loads(path.read_bytes())["trace"] for path in sorted(REPO.glob("tests/**/shapes/*.json"))}
ASKED, REPLY = {"role": "user", "content": "能退款吗？"}, {"role": "assistant", "content": "可以。"}
SYSTEM = {"role": "system", "content": "Be brief."}


def chat(number):
    return {"messages": [{"role": "user", "content": f"q{number}"}, {"role": "assistant", "content": f"a{number}"}]}


def imported(folder, file, out="out", **options):
    """The summary, the cases and the answers."""
    result = markscheme.import_logs(file, folder.path / out, **options)
    files = (folder.path / out / name for name in ("cases.jsonl", "logged.jsonl"))
    return result, *([json.loads(line) for line in path.read_bytes().splitlines()] for path in files)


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


def rows_of(folder, name):
    return [json.loads(line) for line in (folder.path / "out" / name).read_text("utf-8").splitlines()]


def verdicts(folder):
    markscheme.run(folder.path / "out")
    return {line["input"]: line["verdict"] for line in markscheme.export("logged", project=folder.path / "out")}


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"feedback": "thumbs_up"}, {"feedback": "Thumbs Down", "comment": "Wrong."}),
        ({"feedback": "👍🏽"}, {"feedback": {"rating": "差评", "comment": "Wrong."}}),
        ({"thumbsUp": True}, {"thumbs_down": True, "feedback_text": "Wrong."}),
        ({"feedback": 1}, {"feedback": -1, "comment": "Wrong."}),
        ({"score": 1}, {"score": 0, "comment": "Wrong."}),
        ({"rating": "5"}, {"rating": 1, "feedback": "Wrong. Try again."}),
        ({"metadata": {"helpful": "yes"}}, {"metadata": {"helpful": False, "comment": "Wrong."}}),
        (
            {"scores": [{"name": "user-feedback", "value": 1}, {"name": "quality", "value": 0, "source": "EVAL"}]},
            {"scores": [{"name": "user-feedback", "value": 0, "comment": "Wrong."}, {"name": "toxicity", "value": 1}]},
        ),
        (
            {"feedback_stats": {"user_score": {"n": 1, "avg": 1.0}}},
            {"feedback_stats": {"thumbs": {"n": 1, "avg": None, "values": {"down": 1}, "comments": ["Wrong."]}}},
        ),
    ],
)
def test_feedback_becomes_labels_that_decide_the_logged_answers(folder, good, bad):
    result, *_ = imported(folder, folder.jsonl("log.jsonl", [chat(1) | good, chat(2) | bad, chat(3)]))
    assert (result.labels, verdicts(folder)) == ({"pass": 1, "fail": 1}, {"q1": "pass", "q2": "fail", "q3": "pass"})
    assert rows_of(folder, "labels.jsonl")[1]["reason"].startswith("Wrong.")


def test_a_middle_score_gives_no_label_and_a_duplicate_does_not_lose_a_complaint(folder):
    other_answer = {"question": "q1", "answer": "Go away.", "stars": 1}
    result, _, answers = imported(folder, folder.jsonl("log.jsonl", [chat(1), other_answer, chat(2) | {"stars": 3}]))
    assert [answer["answer"] for answer in answers] == ["Go away.", "a2"]
    assert (result.labels, result.dropped) == ({"fail": 1}, {"feedback that is neither good nor bad": 1})


def test_each_field_is_kept_or_counted_as_dropped(folder):
    about = {"tags": ["vip"], "timestamp": 1772359200, "userId": "u1", "contexts": ["Five days."], "region": "EU"}
    record = chat(1) | about | {"metadata": {"plan": "pro", "answer": "hidden", "criteria": "x"}}
    ran = folder.cli("import", "logs", folder.jsonl("log.jsonl", [record]), "--out", "out")
    ((case,), (answer,)) = rows_of(folder, "cases.jsonl"), rows_of(folder, "logged.jsonl")
    assert {key: case[key] for key in case.keys() - {"id", "input"}} == {
        "tags": ["vip"],
        "time": "2026-03-01T10:00:00+00:00",
        "user_id": "u1",
        "plan": "pro",
        "metadata": {"answer": "hidden", "criteria": "x"},
    }
    assert answer["evidence"] == [{"id": "1", "text": "Five days."}]
    assert "Dropped, with the number of records: region (1)." in ran.out
    assert verdicts(folder) == {"q1": "pass"}


def test_personal_data_is_in_no_file_unless_it_is_asked_for(folder):
    call = {"id": "c", "function": {"name": "find", "arguments": '{"email": "ana@example.org"}'}}
    messages = [
        {"role": "user", "content": "I am ana@example.org, order 4471."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": '{"phone": 13812345678}'},
        {"role": "assistant", "content": "We will call 13812345678."},
    ]
    record = {"id": "ana@example.org", "messages": messages, "feedback": "bad", "comment": "Not 13812345678!"}
    log = folder.jsonl("log.jsonl", [record | {"user_id": "ana@example.org"}])
    ran = folder.cli("import", "logs", log, "--out", "out")
    written = "".join(path.read_text("utf-8") for path in (folder.path / "out").iterdir())
    assert ("ana@" in written, "13812345678" in written, "order 4471" in written) == (False, False, True)
    assert "Masked 1 email address, 1 phone number. Names and street addresses are not found" in ran.out
    assert list(verdicts(folder).values()) == ["fail"]
    assert imported(folder, log, "raw", keep_personal_data=True)[1][0]["input"] == messages[0]["content"]


def test_append_adds_what_is_new_and_leaves_edits_and_deletions_alone(folder):
    week = [chat(n) | {"id": n, "feedback": "bad"} for n in (1, 2, 3)] + [chat(4) | {"id": 4}]
    imported(folder, folder.jsonl("log.jsonl", week), append=True)
    first, _, *others = rows_of(folder, "cases.jsonl")
    edited = folder.jsonl("out/cases.jsonl", [first | {"input": "q1, in clearer words"}, *others]).read_bytes()
    folder.jsonl("out/labels.jsonl", rows_of(folder, "labels.jsonl")[:2])
    later = [*week[:3], week[3] | {"feedback": "bad"}, chat(5) | {"id": 1}]
    results = [imported(folder, folder.jsonl("log.jsonl", later), append=True)[0] for _ in range(2)]
    assert [(item.cases, item.already_there, item.labels) for item in results] == [(1, 4, {"fail": 1}), (0, 5, {})]
    assert (folder.path / "out/cases.jsonl").read_bytes().startswith(edited)
    assert verdicts(folder) == {"q1, in clearer words": "pass", "q3": "pass", "q4": "fail", "q5": "pass"}


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        (
            ["Where is my order {}?", "Hi, where is my order {} please", "where's my order #{} ??"],
            ["Can I pay by bank transfer?", "How do I delete my account?", "My order came with a swollen battery."],
        ),
        (
            ["我的订单{}到哪里了？", "你好，请问我的订单{}到哪了", "订单{}到哪里了啊"],
            ["可以开增值税发票吗？", "怎么注销我的账号？", "我的订单里的电池鼓包了"],
        ),
    ],
    ids=["English", "Chinese"],
)
def test_a_diverse_sample_keeps_the_rare_topics(folder, common, rare):
    questions = [common[n % 3].format(1000 + n) for n in range(600)] + rare
    log = folder.jsonl("log.jsonl", [{"question": question, "answer": "a"} for question in questions])
    for seed in range(3):
        _, cases, _ = imported(folder, log, f"out{seed}", sample=20, diverse=True, seed=seed)
        assert (len(cases), set(rare) - {case["input"] for case in cases}) == (20, set())


def observation(id, kind, second, sent, received, **more):
    times = {"startTime": f"2026-03-01T10:00:0{second}Z", "endTime": f"2026-03-01T10:00:0{second}.5Z"}
    parent = {} if id == "root" else {"parentObservationId": "root"}
    return {"id": id, "traceId": "t", "type": kind, "input": sent, "output": received, **times, **parent, **more}


def run_of_langsmith(id, kind, second, inputs, outputs, **more):
    times = {"start_time": f"2026-03-01T10:00:0{second}", "end_time": f"2026-03-01T10:00:0{second}.5"}
    parent = {"parent_run_id": None if id == "t" else "t"}
    return {
        "id": id,
        "trace_id": "t",
        "run_type": kind,
        "inputs": inputs,
        "outputs": outputs,
        **times,
        **parent,
        **more,
    }


TITLE = observation("title", "GENERATION", 3, [{"role": "user", "content": "Name this chat."}], "Refunds")
GEMINI = {"contents": [{"parts": [{"text": "能退款吗？"}]}], "systemInstruction": {"parts": [{"text": "Be brief."}]}}
CUT_OFF = {"candidates": [{"content": {"parts": [{"text": "可以。"}]}, "finishReason": "MAX_TOKENS"}]}


@pytest.mark.parametrize(
    ("records", "more"),
    [
        ([{"input": "能退款吗？", "actual_output": "可以。", "expected_output": "不行"}], {"expected": "不行"}),
        ([{"input": {"messages": [ASKED]}, "output": {"messages": [ASKED, REPLY]}}], {}),
        ([{"input": json.dumps([SYSTEM, ASKED]), "output": json.dumps(REPLY)}], {"system_prompt": "Be brief."}),
        ([{"input": json.dumps(json.dumps([ASKED])), "output": json.dumps(json.dumps(REPLY))}], {}),
        ([{"messages": json.dumps([ASKED, REPLY])}], {}),
        ([{"datasetId": "s", "input": "能退款吗？", "expectedOutput": "可以。"}], {"expected": "可以。"}),
        ([{"inputs": {"question": "能退款吗？"}, "outputs": {"answer": "可以。"}}], {"expected": "可以。"}),
        ([{"request": GEMINI, "response": CUT_OFF}], {"system_prompt": "Be brief.", "completeness": "partial"}),
        ([GEMINI | CUT_OFF], {"system_prompt": "Be brief.", "completeness": "partial"}),
        (
            [
                observation("root", "SPAN", 0, "能退款吗？", "可以。"),
                observation("guard", "GENERATION", 1, [{"role": "user", "content": "Is this safe?"}], "safe"),
                observation("reply", "GENERATION", 2, [SYSTEM, ASKED], REPLY),
                TITLE,
                {"traceId": "t", "name": "user-feedback", "value": 0, "dataType": "BOOLEAN"},
            ],
            {"system_prompt": "Be brief.", "imported": "fail"},
        ),
        (
            [{"id": "t", "input": "能退款吗？", "output": "可以。", "tags": ["web"], "observations": [TITLE]}],
            {"tags": ["web"]},
        ),
        (
            [
                observation(
                    "root",
                    "GENERATION",
                    0,
                    [ASKED],
                    {"choices": [{"message": REPLY, "finish_reason": "length"}]},
                    usageDetails={"input": 5, "input_cached_tokens": 20, "output": 2, "output_reasoning_tokens": 30},
                )
            ],
            {"usage": {"input_tokens": 25, "output_tokens": 32}, "completeness": "partial"},
        ),
        (
            [
                run_of_langsmith("r", "retriever", 1, {"query": "退款"}, {"documents": [{"page_content": "五天"}]}),
                run_of_langsmith("f", "tool", 2, {"id": 7}, {"output": "found"}, name="find_order"),
                run_of_langsmith(
                    "m",
                    "llm",
                    3,
                    {"messages": [[{"type": "human", "content": "Context: 五天. Question: 能退款吗？"}]]},
                    {"generations": [[{"text": "可以。", "message": {"type": "ai", "content": "可以。"}}]]},
                ),
                run_of_langsmith("t", "chain", 0, {"question": "能退款吗？"}, {"output": "可以。"}),
                {"run_id": "t", "key": "user_score", "score": 0},
            ],
            {"evidence": [{"id": "1", "text": "五天"}], "imported": "fail", "calls": ["find_order"]},
        ),
    ],
)
def test_other_tools_exports_give_the_real_question_and_answer(folder, records, more):
    _, (case,), (answer,) = imported(folder, folder.jsonl("log.jsonl", records))
    calls = [call["function"]["name"] for item in answer.get("trace", []) for call in item.get("tool_calls", [])]
    found = case | answer | {"imported": answer["imported"].get("feedback"), "calls": calls}
    wanted = {"input": "能退款吗？", "answer": "可以。", **more}
    assert {key: found.get(key) for key in wanted} == wanted


def test_add_takes_a_case_from_any_format_and_masks_it(folder):
    folder.eval(1, graders={"refusal": {"check": "refusal"}})
    asked = {"role": "user", "content": "Call 13812345678"}
    folder.jsonl("log.jsonl", [chat(1) | {"id": "s"}, observation("root", "GENERATION", 0, [asked], REPLY)])
    case = markscheme.add({"id": "t", "expected": "No."}, log="log.jsonl")
    assert (case.input[:10], case.logged_answer, case.expected) == ("Call 14000", "可以。", "No.")
    assert markscheme.add({"id": "s"}, log="log.jsonl").input == "q1"
