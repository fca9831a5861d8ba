name: stored
task: Answer a customer.
judge: {model: "python:scripted:model"}
variants:
  full: {model: "python:scripted:model", system: Be helpful.}
  curt: {model: "python:scripted:model", system: Be curt.}
  logged: {answers: answers.jsonl}
graders:
  fact: {check: contains, value: 14 days}
  X1: {must_not: The answer is rude.}
  语气: {rubric: Clear.}
  backed: {citations: support}
  fuller: {prefer: It says more.}
labels: labels.jsonl
gate: {min_coverage: 0.5}
cases:
  - {id: "007", input: 退货, tags: [中文], group: returns}
  - {id: refund, input: refunds, group: returns, graders: {kind: {must: It is kind., by: human}}}
  - {id: postage, input: postage, expected: free, region: UK}
