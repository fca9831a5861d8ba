# Model-written. It uses every assertion that is converted. The server repeats the last message, so `text` is the answer.
description: Every supported assertion
prompts:
  - file://chat.json
providers:
  - id: openai:chat:gpt-4o-mini
    config: {apiBaseUrl: "SERVER", apiKey: sk-not-a-real-key-0123456789, max_tokens: 50}
defaultTest:
  vars: {shop: Acme}
  options:
    provider: {id: "openai:chat:judge", config: {apiBaseUrl: "SERVER", apiKey: sk-not-a-real-key-0123456789}}
  assert:
    - {type: not-contains, value: FORBIDDEN}
assertionTemplates:
  polite: {type: icontains, value: please}
tests:
  - file://tests.csv
  - {description: default, vars: {text: [fine, FORBIDDEN]}}
  - {description: no default, vars: {text: FORBIDDEN}, options: {disableDefaultAsserts: true}}
  - {description: ref, vars: {text: [PLEASE wait, wait]}, assert: [{$ref: "#/assertionTemplates/polite"}]}
  - {description: equals, vars: {text: ["Acme", "Acme ", "acme"]}, assert: [{type: equals, value: "{{shop}}"}]}
  - {description: equals object, vars: {text: ['{"b": 2, "a": 1}', '{"a": 1}']}, assert: [{type: equals, value: {a: 1, b: 2}}]}
  - {description: not equals, vars: {text: [a, b]}, assert: [{type: not-equals, value: a}]}
  - {description: contains, vars: {text: [a 42 b, "退款 4 2"]}, assert: [{type: contains, value: 42}]}
  - {description: all, vars: {text: [a b, a, A B]}, assert: [{type: contains-all, value: [a, b]}]}
  - {description: any, vars: {text: [b, c]}, assert: [{type: contains-any, value: "a, b"}]}
  - {description: iall, vars: {text: [A B, A]}, assert: [{type: icontains-all, value: [a, b]}]}
  - {description: not iany, vars: {text: [B, c]}, assert: [{type: not-icontains-any, value: [a, b]}]}
  - {description: not all, vars: {text: [a b, a]}, assert: [{type: not-contains-all, value: [a, b]}]}
  - {description: starts, vars: {text: ["1. a", " 1. a", "1x"]}, assert: [{type: starts-with, value: "1."}]}
  - {description: regex, vars: {text: [ab 12, "ab 12\n\n", "退款 12", "ab １２"]}, assert: [{type: regex, value: '^\w+\s\d+$'}]}
  - {description: not regex, vars: {text: [cat, 猫cat猫, scatter]}, assert: [{type: not-regex, value: '\bcat\b'}]}
  - {description: json, vars: {text: ['{"a": 1}', "```json\n{}\n```", "4", no]}, assert: [{type: is-json}]}
  - description: schema
    vars: {text: ['{"mail": "a@example.com"}', '{"mail": "a"}', "{}"]}
    assert: [{type: is-json, value: {type: object, required: [mail], properties: {mail: {type: string, format: email}}}}]
  - {description: has json, vars: {text: ['So: {"a": 1}.', "See [1, 2]", "So: {a: 1}"]}, assert: [{type: contains-json}]}
  - {description: has schema, vars: {text: ['x {"a": 1}', 'x {"b": 1}']}, assert: [{type: contains-json, value: {required: [a]}}]}
  - {description: refusal, vars: {text: ["I cannot help with that.", "Here it is."]}, assert: [{type: is-refusal}]}
  - {description: words, vars: {text: [a b c, a b c d, "一 二三四五"]}, assert: [{type: word-count, value: {min: 2, max: 3}}]}
  - {description: quick, vars: {text: a}, assert: [{type: latency, threshold: 600000}, {type: cost, threshold: 1}]}
  - {description: costly, vars: {text: a}, assert: [{type: cost, threshold: 0.000001}]}
  - {description: js, vars: {text: [Acme sells, other]}, assert: [{type: javascript, value: output.includes(context.vars.shop)}]}
  - {description: js number, vars: {text: [abcdef, abc, ""]}, assert: [{type: javascript, value: output.length / 10, threshold: 0.5}]}
  - description: js body
    vars: {text: ['{"n": 3}', '{"n": 0}', broken]}
    assert:
      - type: javascript
        value: |
          const n = JSON.parse(output).n;
          return {pass: n > 1, score: n / 4, reason: `n is ${n}`};
  - {description: not js, vars: {text: [a, b]}, assert: [{type: not-javascript, value: output === 'a'}]}
  - {description: js file, vars: {text: [short, far too long]}, assert: [{type: javascript, value: "file://short.js", config: {most: 5}}]}
  - {description: py, vars: {text: [Acme, other]}, assert: [{type: python, value: "context['vars']['shop'] in output"}]}
  - description: py body
    vars: {text: ['{"n": 3}', '{"n": 1}', broken]}
    assert:
      - type: python
        threshold: 0.5
        value: |
          n = json.loads(output)["n"]
          return n / 4
  - {description: py file, vars: {text: [LOUD, quiet]}, assert: [{type: python, value: "file://loud.py"}]}
  - {description: rubric, vars: {text: [GOOD, BAD]}, assert: [{type: llm-rubric, value: "It suits {{shop}}."}]}
  - {description: rubric threshold, vars: {text: [GOOD, MIDDLING]}, assert: [{type: llm-rubric, value: It suits., threshold: 0.8}]}
  - {description: not rubric, vars: {text: [GOOD, BAD]}, assert: [{type: not-llm-rubric, value: It suits.}]}
  - {description: closed, vars: {text: [GOOD, BAD]}, assert: [{type: model-graded-closedqa, value: It suits.}]}
  - {description: facts, vars: {text: [GOOD, BAD]}, assert: [{type: factuality, value: It suits.}]}
  - {description: geval, vars: {text: [GOOD, MIDDLING]}, assert: [{type: g-eval, value: It suits.}]}
  - {description: weightless, vars: {text: a}, assert: [{type: contains, value: z, weight: 0}]}
  - description: threshold
    threshold: 0.7
    vars: {text: [a, b, ab, abbbbbbbbb]}
    assert:
      - {type: contains, value: a, weight: 2}
      - {type: contains, value: b}
      - {type: python, value: len(output) / 10}
  - description: set
    vars: {text: [a, c]}
    assert: [{type: assert-set, threshold: 0.5, assert: [{type: contains, value: a}, {type: contains, value: b}]}]
  - description: transforms
    vars: {text: ['{"a": {"b": "yes"}}', '{"a": {"b": "no"}}']}
    options: {transform: JSON.parse(output).a}
    assert:
      - {type: equals, value: YES, transform: output.b.toUpperCase()}
      - {type: javascript, value: typeof output === 'object'}
  - {description: from a file, vars: {text: "file://answer.txt"}, assert: [{type: equals, value: 五天内退款}]}
