"""A scripted product and judge. Stored calls are keyed by this text, so it must not change."""

import json


def model(messages):
    system, user = messages[0]["content"], messages[-1]["content"]
    if "<model_response>" in user:
        return json.dumps({"reason": "清楚。", "score": 4})
    if '"answer_a"' in user:
        return json.dumps({"reason": "It says more.", "verdict": "b" if json.loads(user)["answer_a"] == "No." else "a"})
    if '"claim"' in user:
        return json.dumps({"reason": "It says so.", "quote": "14 days", "verdict": "supported"})
    if '"criterion"' in user:
        return "no idea" if "postage" in user else json.dumps({"reason": "It is polite.", "verdict": "not_violated"})
    return "No." if system == "Be curt." and "退货" in user else f"About {user}: 14 days."
