name: coding-task
cases:
  - id: slug
    input: 'slug("Hello, World") should be "hello-world". Fix it for any title.'
    graders:
      tests: {check: command, value: [python3, -m, unittest, hidden_tests.Tests.test_slug], files: hidden}
  - id: median
    input: median([3, 1, 2]) should be 2. Fix it for any list of numbers.
    graders:
      tests: {check: command, value: [python3, -m, unittest, hidden_tests.Tests.test_median], files: hidden}
  - id: chunks
    input: chunks([1, 2, 3, 4], 2) loses its last chunk. Fix it.
    graders:
      tests: {check: command, value: [python3, -m, unittest, hidden_tests.Tests.test_chunks], files: hidden}
variants:
  thorough: {command: [python3, stand_in_agent.py], workspace: task}
  hasty: {command: [python3, stand_in_agent.py, --hasty], workspace: task}
graders:
  small_change: {check: length, of: diff, max: 1500}
