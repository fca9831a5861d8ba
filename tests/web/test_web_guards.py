import pytest
from web_kit import capitals, with_rubric

import markscheme

TOKEN = "a-token-for-this-test"


@pytest.fixture
def app(folder, serve):
    capitals(folder)
    return serve()


def test_only_loopback_names_are_answered(app):
    for host in (f"localhost:{app.port}", "127.0.0.1:9", f"[::1]:{app.port}"):
        assert app.get("/api/runs", {"Host": host}).status == 200, host
    for host in ("other.test", "localhost.other.test", "other.test@localhost", "[", ""):
        for path in ("/", "/api/runs", "/static/app.css"):
            refused = app.get(path, {"Host": host})
            assert (refused.status, "capitals" in refused.text) == (403, False), host


def test_another_sites_page_can_change_nothing(app):
    for origin in ("http://other.test", "null", "http://127.0.0.1:9"):
        assert app.send("PUT", "/api/baseline", {"run": "old"}, {"Origin": origin}).status == 403
    assert app.send("PUT", "/api/baseline", {"run": "old"}, {"Content-Type": "text/plain"}).status == 415
    assert markscheme.baseline() is None
    assert app.send("PUT", "/api/baseline", {"run": "old"}, {"Origin": app.url}).status == 200


def test_every_answer_carries_the_content_policy(app):
    for path in ("/", "/runs/nope", "/api/runs", "/static/style.css"):
        policy = app.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy


def test_a_token_is_needed_everywhere_and_traded_for_a_cookie(folder, serve):
    capitals(folder)
    app = serve(token=TOKEN)
    for path in ("/", "/api/runs", "/api/openapi.json", "/static/app.css", "/?token=wrong", "/?token=%E4%B8%AD"):
        assert app.get(path).status == 401, path
    assert app.get("/", {"Authorization": "Bearer wrong", "Cookie": "markscheme=wrong"}).status == 401
    assert app.get("/api/runs", {"Authorization": f"Bearer {TOKEN}", "Host": "team.test"}).status == 200
    entry = app.get("/", token=TOKEN)
    assert (entry.status, entry.headers["Location"], "HttpOnly" in entry.headers["Set-Cookie"]) == (303, "/", True)
    cookie = {"Cookie": entry.headers["Set-Cookie"].partition(";")[0]}
    assert app.get("/", cookie).status == 200
    assert app.get("/", cookie | {"Origin": "http://other.test"}).status == 403


def test_the_name_of_a_run_is_never_read_as_a_file(folder, app):
    markscheme.baseline("old", out="kept.jsonl")
    assert markscheme.compare("kept.jsonl", "new").verdict == "regressed"
    review = {"case": "peru", "grader": "right", "label": "pass", "reviewer": "r"}
    for name in ("kept.jsonl", str(folder.path / "kept.jsonl")):
        for answered in (
            app.get("/api/runs/new", baseline=name),
            app.get("/runs/new/case", id="peru", baseline=name),
            app.get("/api/reviews", run=name),
            app.get("/api/calibration", run=name),
            app.put("/api/baseline", run=name),
            app.post("/api/sample", size=1, runs=[name]),
            app.post("/api/reviews", run=name, **review),
            app.post("/api/job", rejudge=name),
        ):
            assert (answered.status, "There is no run" in answered.text) == (404, True)
    assert app.get("/api/runs/kept.jsonl").status == 404


@pytest.mark.parametrize("body", [b"{", b"[]", b"", b"\xff", b'{"run": "old", "out": "x"}'])
def test_a_malformed_body_is_bad_input(folder, serve, body):
    folder.eval(1)
    answered = serve().send("PUT", "/api/baseline", body)
    assert (answered.status, bool(answered.json["error"])) == (400, True)


def test_no_odd_value_in_any_field_is_a_server_fault(folder, server, serve):
    with_rubric(folder, server)
    app = serve()
    trial = {"run": "logged", "case": "peru", "sample": 1, "input": "q", "answer": "a"}
    draft = {"name": "new", "rubric": "R", "model": None, "scale": None, "spec": None, "pass_at": 2, "reference": False}
    review = {"run": "logged", "case": "peru", "sample": 1, "grader": "quality", "label": "2", "reviewer": "r"}
    sound = {
        "/api/reviews": review | {"reason": "Why."},
        "/api/sample": {"size": 1, "runs": ["logged"], "grader": "quality"},
        "/api/judges/default-prompt": draft,
        "/api/judges": draft | {"steps": [], "system_prompt": None},
    }
    file = folder.path / "markscheme.yaml"
    text, version = file.read_text(), app.get("/api/judges").json["version"]
    for odd in ("", "\ud800", "a\x00b", 10**30, ["\ud800"]):
        requests = [(path, body | {key: odd}) for path, body in sound.items() for key in body]
        requests += [("/api/judges/test", {"name": "quality", "trial": trial | {key: odd}}) for key in trial]
        for path, body in requests:
            answered = app.post(path, **body, **({"version": version} if path == "/api/judges" else {}))
            assert answered.status < 500, (path, body)
            if answered.status == 201 and path == "/api/judges":
                file.write_text(text)
