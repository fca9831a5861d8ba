name: checks
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: python:3.11
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  coverage:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make coverage
      - run: .venv/bin/coverage report --format=markdown >>"$GITHUB_STEP_SUMMARY"
