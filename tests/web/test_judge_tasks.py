"""Editing, testing and saving a judge across pages, in Chromium."""

import shutil

import pytest
from folders import REPO
from model_server import score
from web_kit import with_rubric

import markscheme

pytestmark = pytest.mark.browser


def save(page, expect):
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("Saved to")


def judged_by(page, expect, action):
    """Does what starts a test of the draft, and returns its judgment."""
    with page.expect_response("**/judges/test") as tested:
        action()
    expect(page.get_by_role("button", name="Test")).to_be_enabled()
    return tested.value.json()["judgments"][0]


def two_cases(folder, server, rubric="Is right."):
    server.reply = lambda request: score(4, "Nearly right.")
    variants = {"logged": folder.recorded("answers", {"c0": "First answer.", "c1": "Second answer."})}
    folder.eval(2, variants=variants, judge=server.model(), graders={"quality": {"rubric": rubric}})
    markscheme.run()
    server.received.clear()


def test_the_judge_gets_a_rubric_that_is_changed_after_its_prompt_was(folder, server, serve, page, expect):
    with_rubric(folder, server)
    page.goto(serve().url + "/judges/edit?name=quality")
    page.get_by_text("Advanced: Judge Prompt").click()
    expect(page.get_by_label("Reference: city")).to_be_visible()
    prompt = page.get_by_label("Judge prompt")
    prompt.fill(prompt.input_value() + "\nBe brief.")
    save(page, expect)
    page.get_by_role("link", name="Edit and test").click()
    expect(page.get_by_label("Reference: city")).to_be_visible()
    page.locator("#rubric").fill("Spells the city well.")
    save(page, expect)
    markscheme.run(variants="logged")
    sent = server.to("judge")[-1].user
    assert "Spells the city well." in sent and "Be brief." in sent and "Names the right city." not in sent


def test_a_rubric_that_the_judge_will_not_get_is_reported_by_test_save_and_lint(folder, server, serve, page, expect):
    with_rubric(folder, server)
    page.goto(serve().url + "/judges/edit?name=quality")
    page.get_by_text("Advanced: Judge Prompt").click()
    expect(page.get_by_label("Reference: city")).to_be_visible()
    page.get_by_label("Judge prompt").fill("Rate {{ final_message }}")
    warning = "does not get the text of its rubric"
    page.get_by_role("button", name="Test").click()
    expect(page.locator("#outcome")).to_contain_text(warning)
    save(page, expect)
    expect(page.get_by_role("alert")).to_contain_text([warning, "does not get the reference"])
    assert warning in " ".join(folder.cli("lint").out.replace("`", "").split())


def test_what_is_on_the_screen_is_what_is_judged(folder, server, serve, page, expect):
    two_cases(folder, server)
    page.goto(serve().url + "/judges/edit?name=quality")
    answer, case = page.locator("#answer"), page.locator("[name=case]")
    expect(answer).to_have_value("First answer.")

    case.fill("c1")
    judged_by(page, expect, lambda: case.press("Control+Enter"))
    expect(answer).to_have_value("Second answer.")
    assert "Second answer." in server.received[-1].user

    answer.fill("A typed answer.")
    case.fill("c0")
    judged_by(page, expect, page.get_by_role("button", name="Test").click)
    expect(answer).to_have_value("A typed answer.")
    expect(page.locator("#input")).to_have_value("q0")
    assert "A typed answer." in server.received[-1].user and "q0" in server.received[-1].user

    case.fill("no such case")
    case.press("Control+Enter")
    expect(page.locator("#trial-error")).to_contain_text("no such case")
    assert len(server.received) == 2


def test_a_rubric_in_a_file_is_saved_there_unless_that_file_has_changed(folder, server, serve, page, expect):
    rubric = folder.write("r.md", "Is right.\n")
    two_cases(folder, server, {"file": "r.md"})
    eval_file = (folder.path / "markscheme.yaml").read_text()
    page.goto(serve().url + "/judges/edit?name=quality")
    rubric.write_text("A colleague's wording.\n")
    page.locator("#rubric").fill("我的措辞。")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#draft-error")).to_contain_text("r.md has changed")
    assert rubric.read_text() == "A colleague's wording.\n"

    page.once("dialog", lambda dialog: dialog.accept())
    page.reload()
    assert page.locator("#rubric").input_value().strip() == "A colleague's wording."
    page.locator("#rubric").fill("我的措辞。")
    save(page, expect)
    assert rubric.read_text("utf-8").strip() == "我的措辞。"
    assert (folder.path / "markscheme.yaml").read_text() == eval_file


def test_ones_own_save_is_no_conflict_after_back_but_another_tabs_is(folder, server, serve, page, expect):
    file = with_rubric(folder, server)
    address = serve().url + "/judges/edit?name=quality"
    other = page.context.new_page()
    for tab in (other, page):
        tab.goto(address)
    page.locator("#rubric").fill("First wording.")
    save(page, expect)
    page.go_back()
    expect(page.locator("#rubric")).to_have_value("First wording.")
    page.wait_for_load_state()
    page.locator("#rubric").fill("Second wording.")
    save(page, expect)

    other.locator("#rubric").fill("From the other tab.")
    other.get_by_role("button", name="Save", exact=True).click()
    expect(other.locator("#draft-error")).to_contain_text("has changed")
    assert "rubric: Second wording." in file.read_text()


def test_a_judge_is_tested_on_a_case_and_the_way_back_leads_to_that_case(folder, server, serve, page, expect):
    two_cases(folder, server)
    page.goto(serve().url + "/runs/logged/case?id=c1")
    page.get_by_role("link", name="Test a judge on it").click()
    page.get_by_role("link", name="Edit and test").click()
    expect(page.locator("#answer")).to_have_value("Second answer.")
    page.locator("#rubric").fill("Is clear.")
    save(page, expect)
    page.get_by_role("link", name="Back").click()
    expect(page.locator("h1")).to_contain_text("c1")


def test_the_essay_example_gives_a_new_rubric_a_result_on_every_scale(folder, serve, page, expect):
    ignore = shutil.ignore_patterns(".markscheme", "__pycache__")
    shutil.copytree(REPO / "examples" / "essay-feedback", folder.path, ignore=ignore, dirs_exist_ok=True)
    markscheme.run(variants="strict", limit=2)
    page.goto(serve().url + "/judges/edit")
    page.get_by_label("Name").fill("tone")
    page.locator("#rubric").fill("Is kind.")
    for scale in ("", "five_star", "pass_fail", "pass_fail_critical", "levels"):
        page.locator("[name=scale]").select_option(scale)
        if scale == "levels":
            page.locator("#levels").fill("0: Rude.\n10: Kind.")
        judgment = judged_by(page, expect, page.get_by_role("button", name="Test").click)
        assert judgment["problem"] is None and judgment["score"] is not None, scale
        expect(page.locator("#outcome")).to_contain_text(judgment["reason"])


def test_the_form_says_what_a_prompt_ignores_and_asks_before_changing_a_shared_file(
    folder, server, serve, page, expect
):
    shared = folder.write("r.md", "Is right.\n")
    server.reply = lambda request: score(4)
    prompt = "Is right. {{ input.city }}: {{ final_message }}"
    graders = {"quality": {"rubric": {"file": "r.md"}, "judge_prompt": prompt}, "other": {"rubric": {"file": "./r.md"}}}
    cases = [{"id": "c0", "input": {"city": "北京"}, "expected": "好"}]
    folder.eval(cases, variants={"v": folder.recorded("v", {"c0": "a"})}, judge=server.model(), graders=graders)
    markscheme.run()
    page.goto(serve().url + "/judges/edit?name=quality")
    expect(page.get_by_label("The input is JSON")).to_be_checked()
    page.locator("#input").fill('{"city": "上海"}')
    judged_by(page, expect, page.get_by_role("button", name="Test").click)
    assert server.received[-1].user.startswith("Is right. 上海: a")

    page.locator("[name=reference]").select_option("expected")
    page.locator("[name=scale]").select_option("pass_fail")
    expect(page.locator("#unsent p")).to_contain_text(["does not get the reference", "your change of scale"])
    page.locator("#rubric").fill("我的措辞。")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#draft-error")).to_contain_text("also used by graders.other.rubric")
    page.get_by_role("button", name="Change only this judge").click()
    expect(page.locator("h1")).to_have_text("quality")
    assert (shared.read_text(), "我的措辞。" in (folder.path / "markscheme.yaml").read_text()) == ("Is right.\n", True)
