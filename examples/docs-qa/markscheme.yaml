name: docs-qa
task: Answer questions about a tool library from its handbook, citing the paragraph.
cases: cases.yaml

variants:
  thorough: {python: "agent:thorough"}
  terse: {python: "agent:terse"}

# An entailment model that runs in this process. It needs the `local` extra, and no key.
judge: {model: "local:cross-encoder/nli-deberta-v3-base"}

graders:
  whole: {check: completeness}
  real_citations: {citations: integrity, required: true}
  supported: {citations: support, pass_at: 1}
