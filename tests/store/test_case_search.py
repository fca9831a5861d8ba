import json

import markscheme
from markscheme.web.comparison_pages import case_list
from markscheme.web.project_view import ProjectView


def test_text_is_found_as_typed_in_inputs_and_answers(folder, db_url):
    inputs = {
        "a": 'Is it 100% "sure"?',
        "b": [{"role": "user", "content": "北京 sure"}],
        "c": "odd \x00 \ud83d sure a\\b",
    }
    folder.write("cases.jsonl", "".join(json.dumps({"id": id, "input": text}) + "\n" for id, text in inputs.items()))
    trace = [{"role": "user", "content": "上海\nHarbour"}, {"role": "assistant", "content": "Maybe"}]
    answers = folder.recorded("v", {"a": "Yes_no", "b": "Yes/no", "c": {"answer": "Maybe", "trace": trace}})
    folder.eval(variants={"v": answers}, graders={"short": {"check": "length", "max": 9}})
    markscheme.run(project := markscheme.Project(folder.path, db_url))
    view = ProjectView(project)
    expected = {"SURE": "abc", '% "s': "a", "北京": "b", "a\\b": "c", "s_n": "a", "s/n": "b", "yes": "ab", "input": ""}
    expected |= {"上海 harbour": "c", "content": ""}
    found = {text: "".join(row.case for row in case_list(view, "v", None, text=text).cases) for text in expected}
    assert found == expected
