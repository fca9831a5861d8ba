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
# Every request to a rubric judge ends with the values that each score may have.
SCALES = re.compile(r"^`(.+)` is one of (\[.*\])\.$", re.MULTILINE)


def model(messages):
    system, user = messages[0]["content"], messages[-1]["content"]
    return judge(user) if SCALES.search(user) else tutor(system, user)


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
    """It grades by its own four levels, whatever the rubric says, and gives the result on the scale asked for."""
    level, reason = grade(request)
    scores = {name: on_scale(level, json.loads(values)) for name, values in SCALES.findall(request)}
    return json.dumps({"reason": reason, **scores}, ensure_ascii=False)


def on_scale(level, values):
    if "pass" in values:
        return "pass" if level >= 3 else "fail"
    return sorted(values)[round((level - 1) / 3 * (len(values) - 1))]


def grade(request):
    def tagged(name):
        return request.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()

    # Where the rubric shows no reference, its own answer to the sentence is the reference.
    reference = json.loads(tutor("Chinese. A fragment.", tagged("task_input")))
    for key, value in re.findall(r"^(error_types|needs_rewrite): (.*)$", tagged("reference_answer"), re.MULTILINE):
        reference[key] = parsed(value)
    answer = parsed(tagged("model_response"))
    if not isinstance(answer, dict):
        return 1, "There is no feedback."
    if names(answer.get("error_types")) != names(reference["error_types"]):
        return 2, "It does not name the right errors."
    if answer.get("needs_rewrite") != reference["needs_rewrite"]:
        return 2, "It is wrong about the need to rewrite."
    if answer.get("error_types") and "Write:" not in str(answer.get("feedback")):
        return 3, "It names the errors, but gives no corrected sentence."
    return 4, "It is right, and leaves the learner knowing what to write."


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def names(types):
    return sorted(map(str, types)) if isinstance(types, list) else types
