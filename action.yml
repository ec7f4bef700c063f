name: flinkform
description: Validate, test, plan and apply Axual's Flink SQL applications from Git
branding:
  icon: git-pull-request
  color: purple

inputs:
  command:
    description: One of validate, test, diff, plan, apply and check-schemas. Without platform credentials, plan falls back to diff.
    default: plan
  working-directory:
    description: The folder that holds flinkform.yaml.
    default: .
  apps:
    description: Only these applications, by short name, separated by commas or spaces.
  environments:
    description: Only these environments, separated by commas or spaces.
  base:
    description: For plan and apply, only what changed since the merge base with this revision. For diff, what to compare with; by default the pull request's base.
  comment:
    description: Post the plan, or the result, on the pull request.
    default: "true"
  prune:
    description: Delete what the project deployed and the repository no longer has.
    default: "false"
  flink:
    description: For diff, plan and apply, rehearse each edit on Apache Flink. Give plan and apply the same value.
    default: "false"
  only-reviewed:
    description: Apply only what flinkform's comment on a merged pull request showed.
    default: "false"
  fail-on-changes:
    description: Fail if plan, diff or check-schemas finds changes, for a drift check.
    default: "false"
  deny-warnings:
    description: Fail if validate finds warnings.
    default: "false"
  junit:
    description: Where test writes its JUnit XML.
  args:
    description: Further arguments, separated by spaces.
  api-url:
    description: The Platform Manager's API. This and the next three default to their AXUAL_ variables.
  realm:
    description: The tenant's short name.
  client-id:
    description: The service account.
  client-secret:
    description: Its secret.
  github-token:
    description: Writes the comment, and reads it for only-reviewed.
    default: ${{ github.token }}
  version:
    description: A release such as v0.1.0, or source to build the action's own. By default the release that the action is pinned to, else source.
  binary:
    description: A flinkform that is installed already.

outputs:
  changes:
    description: true if there was a change that is not blocked.
    value: ${{ steps.run.outputs.changes }}
  blocked:
    description: true if there were errors or blocked changes.
    value: ${{ steps.run.outputs.blocked }}
  waiting:
    description: true if a deployment waits for a grant, a start time or an earlier environment.
    value: ${{ steps.run.outputs.waiting }}
  discards:
    description: true if the plan discards a checkpoint.
    value: ${{ steps.run.outputs.discards }}
  live:
    description: false if no plan was made against the platform.
    value: ${{ steps.run.outputs.live }}

runs:
  using: composite
  steps:
    - id: locate
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/locate.sh"
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_BINARY: ${{ inputs.binary }}
        ACTION_REF: ${{ github.action_ref }}
    - if: steps.locate.outputs.cache-key != ''
      uses: actions/cache@v4
      with:
        path: ${{ steps.locate.outputs.folder }}
        key: ${{ steps.locate.outputs.cache-key }}
    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"
      env:
        BINARY: ${{ steps.locate.outputs.binary }}
        FOLDER: ${{ steps.locate.outputs.folder }}
        VERSION: ${{ steps.locate.outputs.version }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
    - if: inputs.command == 'test' || inputs.flink == 'true'
      uses: actions/cache@v4
      with:
        path: ~/.cache/flinkform
        key: flinkform-flink-1.20.1
    - id: run
      shell: bash
      # With exec, a cancelled job's signal reaches flinkform.
      run: exec bash "$GITHUB_ACTION_PATH/action/run.sh"
      env:
        BINARY: ${{ steps.locate.outputs.binary }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_APPS: ${{ inputs.apps }}
        INPUT_ENVIRONMENTS: ${{ inputs.environments }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_PRUNE: ${{ inputs.prune }}
        INPUT_FLINK: ${{ inputs.flink }}
        INPUT_ONLY_REVIEWED: ${{ inputs.only-reviewed }}
        INPUT_FAIL_ON_CHANGES: ${{ inputs.fail-on-changes }}
        INPUT_DENY_WARNINGS: ${{ inputs.deny-warnings }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_API_URL: ${{ inputs.api-url }}
        INPUT_REALM: ${{ inputs.realm }}
        INPUT_CLIENT_ID: ${{ inputs.client-id }}
        INPUT_CLIENT_SECRET: ${{ inputs.client-secret }}
        FLINKFORM_FORGE_TOKEN: ${{ inputs.github-token }}
