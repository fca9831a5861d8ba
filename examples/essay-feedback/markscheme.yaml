name: essay-feedback
task: Find the errors in an English learner's sentence, and reply as JSON.
cases: cases.jsonl

# The one switch: for a real model, put its name here, such as "openai:gpt-6-luna". It answers and judges.
judge: &model
  model: "python:stand_in:model"

variants:
  strict: {<<: *model, system: {file: prompts/strict.md}}
  lenient: {<<: *model, system: {file: prompts/lenient.md}}

graders:
  refusal_rate: {check: refusal}
  schema_pass_rate: {check: json_schema, value: {file: reply.schema.json}}
  exact_match:
    check: equals
    of: "{'types': output.error_types | sort, 'rewrite': output.needs_rewrite}"
    value_from: "{'types': expected.error_types | sort, 'rewrite': expected.needs_rewrite}"
  set_f1: {check: set_f1, of: output.error_types, value_from: expected.error_types}
  judge_score:
    rubric: The feedback is right about the sentence, and tells the learner what to write.
    reference: [error_types, needs_rewrite]
    scale:
      1: There is no usable feedback.
      2: It misses an error, invents one, or is wrong about the need to rewrite.
      3: It is right about the errors, but gives no corrected sentence.
      4: It is right, and gives a corrected sentence wherever there is an error.
