"""Sizes past which input is refused. Each is far above anything real."""

LINE_CHARS = 10_000_000  # one line of a data file, or one `{file: ...}` text
DOCUMENT_BYTES = 200_000_000  # a file that must be read whole: JSON, Markdown, a workbook
YAML_BYTES = 10_000_000
YAML_ALIASED_VALUES = 1_000_000  # values that aliases add to one file
NESTING = 64  # JSON and YAML alike
ANSWER_CHARS = 2_000_000
REPLY_BYTES = 32_000_000  # a whole HTTP body, token probabilities included
TEMPLATE_CHARS = 10_000_000
TEMPLATE_STEPS = 1_000_000  # items drawn from range() in one rendering
REGEX_SECONDS = 1.0
REGEX_REPEATS = 100_000  # counted repeats such as (a{100}){100}, multiplied
EVIDENCE_CHARS = 30_000  # the text cited by one claim
CLAIMS = 200  # cited claims in one answer
SAMPLES = 1_000
CONCURRENCY = 1_000
