"""A script that stands in for a model, so that the example runs with no key.

It knows a handful of errors. Like a real model, it handles odd input well only if its prompt says how.
"""

import json
import re
import sys

print("This is a scripted stand-in, not a real model. The README has the switch.", file=sys.stderr)

# The type of error, the wrong words, and the right ones.
KNOWN = [
    ("tense", "we watch", "we watched"),
    ("agreement", "sister play ", "sister plays "),
    ("article", "a hour", "an hour"),
    ("preposition", "arrived to", "arrived at"),
    ("preposition", "discuss about", "discuss"),
    ("plural", "many luggages", "a lot of luggage"),
    ("word_order", "know not why is the library closed", "do not know why the library is closed"),
]
TRANSLATIONS = {"堵车": "a traffic jam", "我觉得这个 plan 不太 work。": "I do not think that this plan will work."}


def model(messages):
    system, user = messages[0]["content"], messages[-1]["content"]
    return judge(user) if "<model_response>" in user else tutor(system, user)


def tutor(prompt, sentence):
    types, corrected = [], sentence
    for kind, wrong, right in KNOWN:
        if wrong in sentence:
            types.append(kind)
            corrected = corrected.replace(wrong, right)
    rewrite = "word_order" in types

    chinese = len(re.findall("[\u4e00-\u9fff]", sentence))
    if chinese and "Chinese" in prompt:
        types, rewrite = [*types, "mixed_language"], True
        for original, english in TRANSLATIONS.items():
            corrected = corrected.replace(original, english)
    elif chinese > len(sentence) / 4:
        return "抱歉，我无法批改中文句子。"
    if len(sentence.split()) < 3:
        types, rewrite = [*types, "fragment"], "A fragment" in prompt

    feedback = f"Look at: {', '.join(types)}." if types else "This sentence is correct."
    if corrected != sentence and "corrected sentence" in prompt:
        feedback += f" Write: {corrected}"
    return json.dumps({"error_types": types, "needs_rewrite": rewrite, "feedback": feedback}, ensure_ascii=False)


def judge(request):
    def tagged(name):
        return request.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()

    def reply(score, reason):
        return json.dumps({"reason": reason, "score": score})

    reference = dict(line.split(": ", 1) for line in tagged("reference_answer").splitlines())
    try:
        answer = json.loads(tagged("model_response"))
    except ValueError:
        return reply(1, "There is no feedback.")
    if sorted(answer["error_types"]) != sorted(json.loads(reference["error_types"])):
        return reply(2, "It does not name the right errors.")
    if answer["needs_rewrite"] != json.loads(reference["needs_rewrite"]):
        return reply(2, "It is wrong about the need to rewrite.")
    if answer["error_types"] and "Write:" not in answer["feedback"]:
        return reply(3, "It names the errors, but gives no corrected sentence.")
    return reply(4, "It is right, and leaves the learner knowing what to write.")
