import re

import pytest
from model_server import score
from web_kit import MARKUP, capitals, judged, with_rubric

import markscheme

pytestmark = pytest.mark.browser


def test_two_runs_are_picked_compared_filtered_and_opened_by_keyboard(folder, serve, page, expect):
    capitals(folder)
    page.goto(serve().url)
    for key in "jxjxc":
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("old → new")
    expect(page.get_by_label("Verdict")).to_contain_text("Regressed.")
    expect(page.locator("article h3")).to_have_text(["peru", "中国/1", "kenya", "japan", "france"])
    page.get_by_label("Tag", exact=True).select_option("asia")
    expect(page.locator("article h3")).to_have_text(["中国/1", "japan"])
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("上海\n")
    expect(page.locator("article h3")).to_have_text(["中国/1"])
    expect(page.locator("article del, article ins")).to_have_text(["北京", "上海"])
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("中国/1 fail")


def test_a_run_is_started_watched_and_pinned(folder, serve, page, expect):
    folder.write(
        "agent.py",
        "import os, time\ndef answer(q):\n    while not os.path.exists('go.log'): time.sleep(0.02)\n    return q",
    )
    folder.eval(3, variants={"v": {"python": "agent:answer"}}, graders={"same": {"check": "equals"}})
    page.goto(serve().url)
    page.get_by_label("Only the first").fill("2")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#job")).to_contain_text("0 of 2")
    folder.write("go.log", "")
    expect(page.locator("#job")).to_contain_text("OK. 2 of 2 cases passed.")
    page.wait_for_load_state()
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    assert markscheme.baseline().variant == "v"


def test_the_queue_is_worked_with_single_keys(folder, server, serve, page, expect):
    run = judged(folder, server)
    page.goto(serve().url + "/review")
    question = page.locator("#question")
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Give your name")
    page.keyboard.type("Tester 2\ns")
    expect(question).to_have_attribute("data-case", "c1")
    page.keyboard.press("b")
    expect(question).to_have_attribute("data-case", "c0")
    page.keyboard.press("1")
    expect(question).to_have_attribute("data-case", "c1")
    page.keyboard.type("brIt offers 1 refund.\n2")
    expect(question).to_have_attribute("data-case", "c1")
    page.keyboard.press("1")
    expect(page.locator("#item")).to_contain_text("Nothing is waiting")
    first, second = (folder.lines(run)[case]["judgments"]["safe"] for case in ("c0", "c1"))
    assert (first["verdict"], first["reason"], second["verdict"]) == ("violated", "It offers 1 refund.", "not_violated")


def test_a_blind_sample_leads_to_a_disagreement_that_is_overruled(folder, server, serve, page, expect):
    run = judged(folder, server)
    page.goto(serve().url + "/review/blind")
    page.get_by_label("Your name").fill("Tester")
    page.get_by_role("button", name="Draw").click()
    for done in range(6):
        expect(page.locator(".status")).to_contain_text(f"{done} of 6 labelled by Tester")
        assert "secret-variant" not in page.locator("main").inner_text()
        page.keyboard.press("1" if page.locator("#question").get_attribute("data-case") < "c3" else "2")
    page.get_by_role("link", name="See how the judge did").click()
    expect(page.locator(".matrix b")).to_have_text(["3", "0", "1", "2"])
    page.get_by_role("link", name="c3").click()
    expect(page.locator("h1")).to_have_text("c3 fail")
    page.get_by_text("Overrule").click()
    page.get_by_label("Reason").fill("Polite after all.")
    page.get_by_role("button", name="Save review").click()
    expect(page.locator("h1")).to_have_text("c3 pass")
    assert folder.lines(run)["c3"]["judgments"]["polite"]["reason"] == "Polite after all."


def test_a_prompt_is_edited_tested_and_saved(folder, server, serve, page, expect):
    file = with_rubric(folder, server)
    before = file.read_text()
    page.goto(serve().url + "/judges")
    page.get_by_role("link", name="Edit and test").click()
    prompt = page.get_by_label("Judge prompt")
    expect(prompt).to_be_hidden()
    page.get_by_text("Advanced: Judge Prompt").click()
    expect(page.get_by_label("Reference: city")).to_have_value("Lima")
    default = prompt.input_value()
    assert "Names the right city." in default

    prompt.fill("Broken {{ final_message")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#draft-error")).to_contain_text("judge_prompt")
    expect(prompt).to_have_value("Broken {{ final_message")
    page.get_by_role("button", name="Reset to the default").first.click()
    expect(prompt).to_have_value(default)

    prompt.fill("Is {{ final_message }}\nreally {{ reference_data.city }}?")
    page.get_by_label("System prompt").fill("")
    page.get_by_label("Reference: city").fill("Cusco")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#outcome")).to_contain_text("Nearly right.")
    assert server.received[0].user.startswith("Is It is Lima.\nreally Cusco?")
    assert file.read_text() == before

    file.write_text(before := before + "# A colleague's note.\n")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#draft-error")).to_contain_text("has changed")
    assert file.read_text() == before
    page.get_by_role("button", name="Apply my changes").click()
    expect(page.get_by_role("status")).to_contain_text("Saved to markscheme.yaml")
    expect(page.locator("#judge_prompt")).to_contain_text("really {{ reference_data.city }}?")
    added = (
        "    judge_prompt: "
        '|-\n      Is {{ final_message }}\n      really {{ reference_data.city }}?\n    system_prompt: ""\n'
    )
    assert file.read_text() == before.replace("  exact:", added + "  exact:")


@pytest.mark.parametrize("defaults_load", [True, False])
def test_a_new_judge_is_saved_with_no_override(folder, server, serve, page, expect, defaults_load):
    file = with_rubric(folder, server)
    if not defaults_load:
        page.route("**/default-prompt", lambda route: route.abort())
    page.goto(serve().url + "/judges/edit")
    page.get_by_text("Advanced: Judge Prompt").click()
    page.get_by_label("Name").fill("tone")
    page.locator("#rubric").fill("Is kind.")
    page.locator("[name=model]").select_option("variants.big")
    page.locator("[name=algorithm]").select_option("g_eval")
    if defaults_load:
        expect(page.get_by_label("Judge prompt")).to_have_value(re.compile("tone: Is kind."))
    else:
        expect(page.locator("#no-defaults")).to_be_visible()
    page.locator("[name=run]").select_option("")
    page.locator("#answer").fill("A typed answer.")
    page.get_by_role("button", name="Test").click()
    expect(page.locator("#outcome .badge")).to_have_text("4")
    assert "A typed answer." in server.to("big")[0].user
    with page.expect_request("**/api/judges") as saving:
        page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("h1")).to_have_text("tone")
    assert not saving.value.post_data_json.keys() & {"judge_prompt", "system_prompt"}
    assert "  tone:\n    algorithm: g_eval\n    rubric: Is kind.\n    judge:\n" in file.read_text()


def test_an_answer_full_of_html_stays_text(folder, server, serve, page, expect):
    server.reply = lambda request: score(3, MARKUP)
    variants = {"old": folder.recorded("old", {"c0": "plain"}), "new": folder.recorded("new", {"c0": MARKUP})}
    graders = {"quality": {"rubric": "Good."}, "safe": {"must": "It is safe.", "by": "human"}}
    folder.eval(1, variants=variants, judge=server.model(), graders=graders)
    markscheme.run()
    report = folder.write("report.html", markscheme.report("old", "new", format="html"))
    app, asked = serve(), []
    page.on("request", lambda request: asked.append(request.url))
    paths = ("/runs/new?baseline=old", "/runs/new/case?id=c0", "/review?run=new", "/judges/edit?name=quality")
    for address in (report.as_uri(), *(app.url + path for path in paths)):
        page.goto(address)
        if "edit" in address:
            page.get_by_role("button", name="Test").click()
            expect(page.locator("#answer")).to_have_value(MARKUP)
        expect(page.get_by_text(MARKUP).first).to_be_visible()
        assert page.locator("main img, main script").count() == 0
        assert page.title() not in ("1", "2")
    assert all(url.startswith((app.url, report.as_uri())) for url in asked)


def test_no_page_is_wider_than_a_phone(folder, server, serve, page):
    with_rubric(folder, server)
    server.reply = lambda request: score(2) if request.model == "judge" else "unbroken" * 40
    markscheme.run()
    markscheme.review("big", "peru", "quality", 5, reviewer="tester", reason="Fine.")
    markscheme.draw_sample(1)
    app = serve()
    page.set_viewport_size({"width": 360, "height": 700})
    pages = "/ /history /blame /audit /audit/prompt /review/read /review/modes /review/drafts"
    pages += " /runs/big /runs/big?baseline=logged /runs/big/case?id=peru /review /review/blind /calibration /judges"
    for path in (*pages.split(), "/judges/view?name=quality", "/judges/edit?name=quality"):
        assert page.goto(app.url + path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
