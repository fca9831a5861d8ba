"""Labelling answers across pages and tabs, in Chromium."""

import json

import pytest
from jobs.test_prefer import two_sides
from labels.test_discover import sorter
from labels.test_generate import writer
from model_server import verdict
from web_kit import judged

import markscheme
from markscheme.spec.yaml_file import read_yaml

pytestmark = pytest.mark.browser


def open_as(page, address, name):
    page.goto(address)
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    return page.locator("#question")


def label_of(folder, run, case, grader="safe"):
    return folder.lines(run)[case]["judgments"][grader]


def test_a_double_click_gives_one_label(folder, server, serve, page, expect):
    run = judged(folder, server)
    question = open_as(page, serve().url + "/review", "tester")
    page.locator("[data-label]").first.hover()
    for count in (1, 2):  # the second click comes after the next answer has loaded
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(question).to_have_attribute("data-case", "c1")
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#item")).to_contain_text("You have skipped the rest")
    assert [label_of(folder, run, case)["outcome"] for case in ("c0", "c1")] == ["pass", "pending"]


def test_a_number_key_gives_that_number_on_a_scale_of_0_to_10(folder, server, serve, page, expect):
    server.reply = lambda request: "No score."
    typed = {"7": 7, "0": 0, "9": 9, "10": 10, "1\n": 1}
    variants = {"v": folder.recorded("v", {f"c{n}": f"a{n}" for n in range(5)})}
    graders = {"quality": {"rubric": "Is good.", "scale": {n: f"Level {n}." for n in range(11)}}}
    folder.eval(5, variants=variants, judge=server.model(), graders=graders)
    run = markscheme.run().runs[0].id
    question = open_as(page, serve().url + "/review", "tester")
    for n, keys in enumerate(typed):
        expect(question).to_have_attribute("data-case", f"c{n}")
        page.keyboard.type(keys)
    expect(page.locator("#item")).to_contain_text("Nothing is waiting")
    assert [label_of(folder, run, f"c{n}", "quality")["score"] for n in range(5)] == list(typed.values())


def test_deciding_an_answer_shows_on_every_page_that_one_goes_back_to(folder, server, serve, page, expect):
    graders = {"safe": {"must_not": "It promises a refund.", "by": "human"}}
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "No refund."})}, graders=graders)
    page.goto(serve().url)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#job")).to_contain_text("Inconclusive.")
    page.get_by_role("link", name="See the result").click()
    page.get_by_role("main").get_by_role("link", name="Review").click()
    page.get_by_role("link", name="c0").click()
    page.get_by_text("Decide", exact=True).click()
    page.get_by_label("Your name").fill("tester")
    page.get_by_role("button", name="Save review").click()
    expect(page.locator("h1")).to_have_text("c0 pass")
    page.wait_for_load_state()
    page.go_back()
    expect(page.locator("#item")).to_contain_text("Nothing is waiting")
    page.go_back()
    expect(page.get_by_label("Verdict")).to_contain_text("OK.")
    page.go_back()
    expect(page.locator("#job")).to_contain_text("OK.")
    expect(page.locator("#runs .badge")).to_have_text(["ok"])


def test_review_and_calibration_cover_the_runs_before_the_newest(folder, server, serve, page, expect):
    first = judged(folder, server)
    markscheme.review(first, "c2", "polite", "fail", reviewer="tester", reason="Curt.")
    app = serve()
    assert app.put("/api/baseline", run=first).status == 200
    folder.recorded("answers", {f"c{n}": f"b{n}" for n in range(6)})
    second = markscheme.run().runs[-1].id
    for case in ("c0", "c1"):
        markscheme.review(second, case, "safe", "pass", reviewer="tester")

    page.goto(app.url + "/review")
    expect(page.locator("#question")).to_have_attribute("data-run", first)
    page.get_by_role("link", name="Calibration").click()
    expect(page.locator(".disagreements th[scope]")).to_have_text(["c2"])
    page.locator("#run-picker summary").click()
    page.get_by_label(first).uncheck()
    page.get_by_role("button", name="Show these runs").click()
    expect(page.locator("main")).to_contain_text("There are no labels in these runs")
    page.go_back()
    expect(page.locator(".disagreements th[scope]")).to_have_text(["c2"])


def test_each_tab_has_its_own_reviewer_and_queue_and_a_dispute_is_settled(folder, server, serve, page, expect):
    cases = [{"id": "c0", "input": "请给我退款。" * 60}]
    variants = {}
    for name in ("甲版", "乙版"):
        trace = [
            {"role": "system", "content": f"You are {name}."},
            {"role": "user", "content": f"{name}'s template: 请给我退款。"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "1", "content": "done"},
        ]
        answer = {"answer": "已退款。\n" * 80 + "。" * len(variants), "trace": trace, "final_state": {"余额": 42}}
        variants[name] = folder.recorded(name, {"c0": answer})
    server.reply = lambda request: verdict("satisfied")
    graders = {"paid": {"must": "余额是 42。", "of": "final_state"}}
    folder.eval(cases, variants=variants, judge=server.model(), graders=graders)
    runs = [run.id for run in markscheme.run().runs]
    markscheme.draw_sample(1)
    address = serve().url + "/review/blind"

    other = page.context.new_page()
    open_as(page, address, "李雷")
    for done in range(2):
        expect(page.locator(".status")).to_contain_text(f"{done} of 2")
        expect(page.locator("#answer")).to_contain_text('"余额": 42')
        expect(page.locator("#answer")).to_contain_text("refund")
        assert not [secret for secret in (*variants, *runs) if secret in page.content()]
        page.keyboard.press("1")
    expect(page.locator("#item")).to_contain_text("The sample is labelled")
    open_as(other, address, "Han")
    other.keyboard.press("2")
    expect(other.locator(".status")).to_contain_text("1 of 2 labelled by Han")
    for tab, said in ((page, "2 labels given by 李雷"), (other, "1 of 2 labelled by Han")):
        tab.reload()
        expect(tab.locator("#item")).to_contain_text(said)

    page.get_by_role("link", name="Queue").click()
    expect(page.locator("#dispute li")).to_contain_text(["李雷 satisfied", "Han unsatisfied"])
    disputed = page.locator("#question").get_attribute("data-run")
    page.get_by_role("button", name="1 satisfied").click()
    page.keyboard.type("余额正确。\n")
    expect(page.locator("#item")).to_contain_text("Nothing is waiting")
    assert label_of(folder, disputed, "c0", "paid")["outcome"] == "pass"


def test_pairs_of_chosen_runs_are_labelled_and_a_disagreement_shows_both_sides(folder, server, serve, page, expect):
    two_sides(folder, server, wins=1)
    first = markscheme.run().runs[1].id
    folder.recorded("new", {"c0": "a good and later answer"})
    markscheme.run()
    open_as(page, serve().url + "/review/pairs", "tester")
    expect(page.locator("#pair")).to_contain_text("later")
    page.get_by_label("Candidate").select_option(first)
    page.get_by_role("button", name="Show their pairs").click()
    expect(page.locator("#pair")).to_contain_text("good 0")
    expect(page.locator("#item")).to_be_visible()
    page.get_by_label("Reason").fill("更短。")
    poor_is_a = "poor" in page.locator("#pair .side").first.inner_text()
    page.get_by_role("button", name="A is better" if poor_is_a else "B is better").click()
    page.get_by_role("link", name="See how the judge did").click()
    page.get_by_role("link", name="c0").click()
    expect(page.locator("#pair .side")).to_contain_text(["good 0", "poor 0"])
    expect(page.locator("#verdicts li")).to_contain_text(["tester B is better 更短。", "A is better Because."])
    page.get_by_role("main").get_by_role("link", name="Calibration").click()
    expect(page.locator("h1")).to_have_text("Calibration")


def test_logs_are_read_and_their_failure_modes_become_a_criterion_and_new_cases(folder, server, serve, page, expect):
    rows = [{"id": f"c{n}", "question": f"订单 {n} 在哪里？", "answer": f"回答 {n}。" * 150} for n in range(3)]
    markscheme.import_logs(folder.jsonl("log.jsonl", rows), ".")
    server.reply = lambda request: (
        sorter(request) if "notes" in request.user or "of_choices" in request.user else writer(request)
    )
    file = folder.path / "markscheme.yaml"
    file.write_text(f"{file.read_text()}judge: {json.dumps(server.model())}\n")
    markscheme.run()
    page.goto(serve().url + "/review/modes")
    page.locator(".empty").get_by_role("link", name="Read answers").click()
    page.get_by_label("Your name").fill("tester")
    page.keyboard.press("Enter")
    for done, keys in enumerate(("2It blames the 用户.\n", "2It invents a coupon.\n", "1")):
        expect(page.locator("#item .status")).to_contain_text(f"{done} of 3 read")
        page.keyboard.type(keys)
    expect(page.locator("#item")).to_contain_text("Every answer is read")
    assert server.received == []

    page.get_by_role("link", name="Go to the failure modes").click()
    page.get_by_role("button", name="Find failure modes").click()
    expect(page.locator(".mode")).to_have_count(2)
    page.wait_for_load_state()
    page.get_by_label("Name", exact=True).first.fill("不可靠")
    page.reload()
    for name in ("Blames things", "Invents things"):
        page.get_by_label(f"Tick {name}").check()
    page.get_by_role("button", name="Merge").click()
    expect(page.locator(".mode")).to_have_count(1)
    page.wait_for_load_state()
    page.get_by_label("Criterion").fill("回答不责怪用户。")
    page.get_by_role("button", name="Accept as a criterion").click()
    expect(page.locator(".mode")).to_contain_text("accepted")
    assert read_yaml(file).value["graders"]["不可靠"] == {"must": "回答不责怪用户。"}

    page.get_by_role("link", name="Draft more cases like these").click()
    expect(page.get_by_label("Harder than")).to_have_value("c0, c1")
    page.get_by_label("Cases", exact=True).fill("2")
    page.get_by_role("button", name="Draft with").click()
    expect(page.locator("#item .status")).to_contain_text("2 drafts")
    page.wait_for_load_state()
    page.keyboard.press("2")
    expect(page.locator("#item .status")).to_contain_text("1 draft")
    page.get_by_label("Input").fill("我的发票呢？")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#item")).to_contain_text("No draft is waiting")
    cases = [json.loads(line) for line in (folder.path / "cases.jsonl").read_text("utf-8").splitlines()]
    assert [(case["input"], case["tags"]) for case in cases[3:]] == [("我的发票呢？", ["generated"])]
