import json

import pytest
from model_server import score, verdict

import markscheme

RULE = {"R1": {"must": "It is good."}}


def answer_in(request):
    return json.loads(request.user)["answer"]


def test_judges_are_measured_side_by_side_and_one_that_always_says_no_is_useless(folder, server):
    def reply(request):
        number = int(answer_in(request))
        return verdict("satisfied" if request.model == "sharp" and number < 25 else "unsatisfied")

    server.reply = reply
    variants = {"main": folder.recorded("main", {f"c{n}": str(n) for n in range(100)})}
    folder.eval(100, variants=variants, judge=server.model("naysayer"), graders=RULE)
    before = markscheme.run().runs
    folder.jsonl(
        "labels.jsonl", [{"case": f"c{n}", "variant": "main", "grader": "R1", "label": n < 22} for n in range(100)]
    )
    naysayer, sharp = markscheme.calibrate(labels="labels.jsonl", judges=["openai:sharp"])

    assert (naysayer.statistics["accuracy"].value, naysayer.statistics["kappa"].value) == (0.78, 0)
    assert (naysayer.useless, sharp.useless, sharp.judge) == (True, False, "openai:sharp")
    assert sharp.confusion.model_dump() == {
        "both_pass": 22,
        "both_fail": 75,
        "judge_too_lenient": 3,
        "judge_too_strict": 0,
    }
    chance = 0.22 * 0.25 + 0.78 * 0.75
    assert sharp.statistics["kappa"].value == pytest.approx((0.97 - chance) / (1 - chance))
    assert [row.case for row in sharp.disagreements] == ["c22", "c23", "c24"]
    assert markscheme.runs() == before
    server.received.clear()
    shown = folder.cli("calibrate", "--labels", "labels.jsonl", "--judge", json.dumps(server.model("sharp"))).out
    assert ("no better than chance" in shown, "openai:sharp" in shown, server.received) == (True, True, [])


def test_scores_are_measured_against_reviews_with_the_worst_disagreement_first(folder, server):
    server.reply = lambda request: score(int(request.user.partition("stars=")[2][0]))
    variants = {"main": folder.recorded("main", {f"c{n}": f"stars={n + 1}" for n in range(5)})}
    folder.eval(5, variants=variants, judge=server.model(), graders={"quality": {"rubric": "Clear."}})
    markscheme.run()
    assert "no labels from people" in folder.cli("calibrate").err
    for number, stars in enumerate([1, 3, 3, 4, 2]):
        markscheme.review("main", f"c{number}", "quality", stars, reviewer="model", reason="A second look.")
    (found,) = markscheme.calibrate()
    assert (found.statistics["mae"].value, found.confusion) == (0.8, None)
    assert found.statistics["pearson"].value == pytest.approx(3 / (10 * 5.2) ** 0.5)
    assert [row.case for row in found.disagreements] == ["c4", "c1"]


def test_calibrate_reproduces_gpt4s_figures_on_wice(folder, server, public_data):
    rows = [row for row in public_data("wice.jsonl") if "gpt-4-0613" in (row.get("judge_scores") or {})]
    scores = {row["id"]: row["judge_scores"]["gpt-4-0613"] for row in rows}
    server.reply = lambda request: verdict("satisfied" if scores[answer_in(request)] > 0.5 else "unsatisfied")
    variants = {"claims": folder.recorded("claims", {id: id for id in scores})}
    folder.eval([{"id": id, "input": ""} for id in scores], variants=variants, judge=server.model(), graders=RULE)
    markscheme.run()
    labels = [{"case": row["id"], "grader": "R1", "label": row["label"] == "supported"} for row in rows]
    (found,) = markscheme.calibrate(labels=folder.jsonl("labels.jsonl", labels))
    figures = [found.statistics[name].value for name in ("accuracy", "f1", "kappa")]
    assert (found.labels, figures) == (100, pytest.approx([0.77, 0.6102, 0.462], abs=5e-4))


@pytest.fixture
def flattered(folder, server):
    """Half of `old` is good and a quarter of `new`. The judge also passes whatever is slick, as `new` often is."""
    server.reply = lambda request: verdict("unsatisfied" if answer_in(request).startswith("bad") else "satisfied")
    kinds = {"old": ["good", "good", "bad", "bad"], "new": ["good", "slick", "bad", "bad"]}
    variants = {
        name: folder.recorded(name, {f"c{n}": words[n % 4] for n in range(400)}) for name, words in kinds.items()
    }
    folder.eval(400, variants=variants, judge=server.model(), graders=RULE)
    assert markscheme.run().comparisons[0].metrics["R1"].delta == 0


def label_truly(folder, items):
    rows = [{"case": i.case, "variant": i.run, "grader": i.grader, "label": i.answer == "good"} for i in items]
    markscheme.review_file(folder.jsonl("labels.jsonl", rows), reviewer="model")


def test_a_blind_sample_hides_the_variant_and_the_judge_and_corrects_the_rates(folder, flattered):
    assert markscheme.draw_sample(80, seed=1).waiting == 160
    items = markscheme.blind_queue(limit=160).items
    assert {(item.variant, item.judge_reason) for item in items} == {(None, None)}
    assert len({item.run for item in items[::2]}) == 2
    label_truly(folder, items)
    found = {item.of: item for item in markscheme.compare("old", "new").corrected if item.metric == "R1"}
    assert {of: item.raw.value for of, item in found.items()} == {"old": 0.5, "new": 0.5, "new − old": 0}
    for of, truth in {"old": 0.5, "new": 0.25, "new − old": -0.25}.items():
        assert found[of].corrected.ci[0] < truth < found[of].corrected.ci[1]
    assert found["new − old"].corrected.ci[1] < 0
    assert "Corrected for the judge's errors" in folder.cli("compare", "old", "new").out


def test_corrected_rates_follow_each_new_label_and_each_new_draw(folder, flattered):
    def counted():
        return {item.of: item.labels for item in markscheme.compare("old", "new").corrected if item.metric == "R1"}

    markscheme.draw_sample(80, seed=1)
    items = markscheme.blind_queue(limit=160).items
    label_truly(folder, items[:100])
    assert counted() == {"old": 50, "new": 50, "new − old": 50}
    label_truly(folder, items[100:])
    assert counted() == {"old": 80, "new": 80, "new − old": 80}
    markscheme.draw_sample(60, seed=1)  # the same seed, so these are the first 60 again
    assert counted() == {"old": 60, "new": 60, "new − old": 60}


def test_labels_that_were_picked_and_not_drawn_correct_nothing(folder, flattered):
    markscheme.draw_sample(80, seed=1)
    first, *rest = markscheme.blind_queue(limit=160).items
    label_truly(folder, rest[1:])
    assert markscheme.compare("old", "new").corrected == []
    markscheme.review(first.run, first.case, "R1", first.answer != "good", reviewer="model")
    assert (rest[0].answer, markscheme.blind_queue().done) == (first.answer, 160)  # one label for both sides
