name: markscheme
description: Compare your prompts and code with the base branch, and fail if they got worse.

inputs:
  eval:
    description: The eval file, its folder, or a folder of evals. Give several on lines of their own.
    default: .
  base:
    description: A branch, tag or commit to compare with. The default is the base of the pull request or merge group, the commit before the push, or the last scheduled run.
    default: ""
  baseline-file:
    description: A baseline file to compare with, in place of a revision.
    default: ""
  args:
    description: Further flags of `markscheme run`, such as `--budget 5`.
    default: ""
  name:
    description: Names the comment, the cache and the artifact. Give each use in one workflow its own.
    default: evals
  comment:
    description: Whether to keep a comment on the pull request. It needs the permission `pull-requests` set to `write`.
    default: "true"
  token:
    description: Writes the comment.
    default: ${{ github.token }}

outputs:
  status:
    description: The exit status of `markscheme run`.
    value: ${{ steps.gate.outputs.status }}
  reports:
    description: A folder with this run's report.html, junit.xml and summary.md. It is empty if no run was made.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      env:
        INPUT_EVAL: ${{ inputs.eval }}
      run: |
        command -v markscheme >/dev/null || python -m pip install --quiet "${GITHUB_ACTION_PATH}[javascript]"
        python "$GITHUB_ACTION_PATH/action/gate.py" stores
    # Scheduled runs keep a cache of their own, so that a push cannot replace their baseline.
    - uses: actions/cache/restore@v4
      with:
        path: ${{ steps.prepare.outputs.store }}
        key: markscheme-${{ inputs.name }}-${{ github.event_name == 'schedule' && 'scheduled' || 'changes' }}--${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: markscheme-${{ inputs.name }}-${{ github.event_name == 'schedule' && 'scheduled' || 'changes' }}--
    - id: gate
      shell: bash
      env:
        INPUT_EVAL: ${{ inputs.eval }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_BASELINE_FILE: ${{ inputs.baseline-file }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: python "$GITHUB_ACTION_PATH/action/gate.py"
    # actions/cache alone saves nothing after a failure, which is when the stored calls are needed most.
    - if: ${{ always() && steps.gate.outcome != 'skipped' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.prepare.outputs.store }}
        key: markscheme-${{ inputs.name }}-${{ github.event_name == 'schedule' && 'scheduled' || 'changes' }}--${{ github.run_id }}-${{ github.run_attempt }}
    - if: ${{ always() && steps.gate.outputs.reports }}
      uses: actions/upload-artifact@v4
      with:
        name: markscheme-${{ inputs.name }}
        path: ${{ steps.gate.outputs.reports }}
        if-no-files-found: ignore
        overwrite: true
