import pytest
from model_server import Http, score
from web_kit import with_rubric

import markscheme

STORED = {"run": "logged", "case": "peru"}
TEMPLATE = 'Level {{ level }}. Is "{{ final_message }}" # right?\n\n  Wanted: {{ reference_data.city }}\n'


@pytest.fixture
def file(folder, server):
    return with_rubric(folder, server)


@pytest.fixture
def app(file, serve):
    return serve()


def save(app, method="PUT", **draft):
    return app.send(
        method, "/api/judges", {"name": "quality", "version": app.get("/api/judges").json["version"], **draft}
    )


def test_the_default_prompt_ignores_edits_and_changes_nothing(app, file, server):
    default = app.get("/api/judges/default-prompt", name="quality").json
    assert list(default) == ["judge_prompt", "system_prompt", "reference_keys"]
    assert default["reference_keys"] == ["city"]
    assert all(part in default["judge_prompt"] for part in ("Name the capital.", "Names the right city."))
    save(app, judge_prompt="{{ final_message }}", system_prompt="")
    text = file.read_text()
    assert app.get("/api/judges/default-prompt", name="quality").json == default
    drafted = app.post("/api/judges/default-prompt", name="", rubric="Is kind.", reference=True, judge_prompt="{{").json
    assert ("Is kind." in drafted["judge_prompt"], drafted["reference_keys"]) == (True, ["reference_answer"])
    assert (file.read_text(), server.received) == (text, [])


def test_what_is_tested_is_what_a_run_sends_once_it_is_saved(app, file, server):
    draft, before = {"judge_prompt": TEMPLATE, "system_prompt": "Be strict: no: really."}, file.read_text()
    tested = app.post("/api/judges/test", name="quality", **draft, trial=STORED).json
    assert [(item["score"], item["reason"]) for item in tested["judgments"]] == [(4, "Nearly right.")]
    assert server.received[0].user.startswith('Level 2. Is "It is Lima." # right?\n\n  Wanted: Lima\n')
    assert file.read_text() == before
    assert save(app, **draft).status == 200
    markscheme.run(variants="logged")
    assert [request.body for request in server.received] == [server.received[0].body] * 2
    assert len(app.get("/api/judges/history", name="quality").json) == 2


def test_a_typed_answer_is_tested_with_typed_reference_keys(app, server):
    trial = {"input": "Capital of Chad?", "answer": "Paris", "reference": {"city": "N'Djamena"}}
    app.post("/api/judges/test", name="quality", trial=trial)
    assert all(text in server.received[0].user for text in ("Capital of Chad?", "Paris", "city: N'Djamena"))
    missing = app.post("/api/judges/test", name="quality", trial=trial | {"reference": {"city": " "}}).json
    assert (missing["judgments"][0]["problem"], len(server.received)) == ("missing_reference_key", 1)


def test_a_judge_that_is_down_leaves_the_test_pending(app, server):
    server.reply = lambda request: Http(503, {"error": {"message": "Down."}}, {"Retry-After": "0"})
    (judgment,) = app.post("/api/judges/test", name="quality", trial=STORED).json["judgments"]
    assert (judgment["outcome"], judgment["score"], len(server.received)) == ("pending", None, 2)


def test_a_new_judge_takes_a_model_that_the_file_names_and_no_copy_of_the_defaults(app, file, server):
    assert [model["id"] for model in app.get("/api/judges").json["models"]] == ["judge", "variants.big"]
    draft = {
        "name": "语气",
        "rubric": "语气礼貌。",
        "model": "variants.big",
        "scale": {"1": "差", "2": "好"},
        "pass_at": 2,
    }
    default, before = app.post("/api/judges/default-prompt", **draft).json, file.read_text("utf-8")
    del default["reference_keys"]
    assert save(app, "POST", **draft, **default, algorithm="llm_as_judge", steps=[]).status == 201
    added = (
        '  语气:\n    rubric: "语气礼貌。"\n    scale:\n      1: 差\n      2: 好\n    pass_at: 2\n'
        f'    judge:\n      model: "openai:big"\n      base_url: "{server.url}"\n'
    )
    assert file.read_text("utf-8") == before.replace("\n# Nothing below", added + "\n# Nothing below")
    assert app.get("/api/judges").json["judges"][1]["model_id"] == "variants.big"
    assert "<textarea" not in app.get("/judges/view", name="语气").text


def test_a_reset_prompt_leaves_the_file_as_it_was(app, file):
    before = file.read_text()
    assert save(app, judge_prompt=TEMPLATE, system_prompt="").json["judges"][0]["system_prompt"] == ""
    save(app, judge_prompt=" \n", system_prompt=None)
    assert file.read_text() == before


def test_text_kept_in_its_own_file_stays_there_unless_it_is_edited(folder, app, file):
    folder.write("rubric.md", "From a file.")
    file.write_text(file.read_text().replace("Names the right city.", "{file: rubric.md}"))
    save(app, rubric="From a file.", pass_at=3)
    assert "rubric: {file: rubric.md}  # keep it short\n    reference: [city]\n    pass_at: 3\n" in file.read_text()


def test_a_file_that_changed_meanwhile_is_not_overwritten(app, file):
    version = app.get("/api/judges").json["version"]
    file.write_text(theirs := file.read_text() + "# A colleague's note.\n")
    assert app.put("/api/judges", name="quality", rubric="Mine.", version=version).status == 409
    assert app.put("/api/judges", name="quality", rubric="Mine.").status == 400
    assert file.read_text() == theirs


def test_a_bad_draft_is_refused_alike_by_test_and_save(app, file, server):
    before = file.read_text()
    for draft, status, field in [
        ({"judge_prompt": "{{ final_message "}, 400, "judge_prompt"),
        ({"judge_prompt": "Rate {{ task_input }}"}, 400, "judge_prompt"),
        ({"judge_prompt": "{{ final_message }} {{ levle }}"}, 400, "judge_prompt"),
        ({"scale": "ten_star"}, 400, "scale"),
        ({"pass_at": 9}, 400, None),
        ({"rubric": ""}, 400, None),
        ({"name": "exact"}, 400, "name"),
        ({"name": " "}, 400, "name"),
        # Nothing can name a file, an address, a key or code.
        ({"rubric": {"file": "cases.jsonl"}}, 400, "rubric"),
        ({"scale": {"file": "cases.jsonl"}}, 400, "scale"),
        ({"spec": {"definition": {"file": "cases.jsonl"}}}, 400, "spec"),
        ({"steps": [{"file": "cases.jsonl"}]}, 400, "steps"),
        ({"judge": server.model("own")}, 400, "judge"),
        ({"model": server.model("own")}, 400, "model"),
        ({"base_url": server.url}, 400, "base_url"),
        ({"api_key_env": "A_KEY"}, 400, "api_key_env"),
        ({"check": "python"}, 400, "check"),
        ({"model": "python:json:dumps"}, 404, None),
    ]:
        for answered in (save(app, **draft), app.post("/api/judges/test", **{"name": "quality"} | draft, trial=STORED)):
            assert (answered.status, answered.json["field"]) == (status, field), draft
    assert (file.read_text(), server.received) == (before, [])


def test_unknown_and_taken_names_are_refused(app, file):
    before = file.read_text()
    for path in ("/api/judges/default-prompt", "/api/judges/history", "/judges/view", "/judges/edit"):
        assert app.get(path, name="qualty").status == 404, path
    assert save(app, name="qualty", rubric="Good.").status == 404
    assert app.post("/api/judges/test", name="quality", trial={"run": "logged", "case": "chad"}).status == 404
    assert [save(app, "POST", name=name, rubric="Good.").status for name in ("quality", "pass_rate")] == [400, 400]
    assert file.read_text() == before


def test_a_variants_model_judges_without_its_parameters_and_sees_what_was_typed(folder, server, serve):
    server.reply = lambda request: score(4)
    answering = server.model("big", params={"temperature": 1.3, "stop": ["}"]})
    folder.eval(1, variants={"big": answering}, graders={"same": {"check": "equals"}})
    prompt = "{{ input.city }} {{ level }} {{ final_state.paid }} {{ final_message }}"
    folder.jsonl("cases.jsonl", [{"id": "c0", "input": "q", "expected": "q", "level": 1}])
    trial = {"input": {"city": "北京"}, "answer": "好", "others": {"level": 2, "final_state": {"paid": 42}}}
    serve().post("/api/judges/test", name="new", model="variants.big", judge_prompt=prompt, trial=trial)
    (sent,) = server.received
    assert (sent.user.startswith("北京 2 42 好"), sent.body["temperature"], "stop" in sent.body) == (True, 0, False)
