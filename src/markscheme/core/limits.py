"""Sizes past which input is refused. Each is far above anything real. The manual lists them by their comments."""

LINE_CHARS = 10_000_000  # characters in one line of a data file, or in one `{file: ...}` text
DOCUMENT_BYTES = 200_000_000  # bytes in a file that must be read whole: JSON, Markdown, a workbook
SHEET_CELLS = 20_000_000  # cells in a worksheet
YAML_BYTES = 10_000_000  # bytes in a YAML file
YAML_ALIASED_VALUES = 1_000_000  # values that aliases add to one YAML file
NESTING = 64  # levels of nesting in JSON or YAML
MEDIA_BYTES = 20_000_000  # bytes in an image or a PDF
ANSWER_CHARS = 2_000_000  # characters in an answer
REPLY_BYTES = 32_000_000  # bytes in a server's reply, token probabilities included
TEMPLATE_CHARS = 10_000_000  # characters that a template puts out
TEMPLATE_STEPS = 1_000_000  # loop steps in one rendering of a template
REGEX_SECONDS = 1.0  # seconds for one regular expression on one text
REGEX_REPEATS = 100_000  # counted repeats in a regular expression, multiplied where they are nested
JAVASCRIPT_SECONDS = 5.0  # seconds of processor time for one piece of JavaScript on one answer
JAVASCRIPT_BYTES = 128_000_000  # bytes of memory for the same
EVIDENCE_CHARS = 30_000  # characters of evidence cited by one claim
ALL_EVIDENCE_CHARS = 300_000  # characters of evidence in one answer, for `citations: grounded`
CLAIMS = 200  # claims in one answer
SAMPLES = 1_000  # samples of a case
TURNS = 1_000  # turns of the user in a conversation, and model calls in one turn
IMPORTED_VALUES = 5_000_000  # values in a promptfoo suite, once its `$ref`s are replaced
IMPORTED_CASES = 200_000  # cases that a promptfoo suite expands to
DRAFTS = 1_000  # cases that one `generate` drafts
MATRIX = 200  # variants that one `matrix` stands for
CONCURRENCY = 1_000  # calls in flight
