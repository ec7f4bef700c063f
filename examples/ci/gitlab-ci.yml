# Needs the CI/CD variables AXUAL_API_URL, AXUAL_REALM, AXUAL_CLIENT_ID, AXUAL_CLIENT_SECRET, and
# GITLAB_TOKEN with the `api` scope. Add an hourly schedule to pick up approved grants, and a
# nightly one with DRIFT_CHECK=true.
variables:
  GIT_DEPTH: 0
  FLINKFORM_RELEASE: https://github.com/OWNER/flinkform/releases/download/v0.1.0

.flinkform:
  # Flink needs the JDK.
  image: maven:3-eclipse-temurin-17
  before_script:
    - curl -fsSL --output-dir /tmp --remote-name-all "$FLINKFORM_RELEASE/flinkform-Linux-X64.tar.gz" "$FLINKFORM_RELEASE/SHA256SUMS"
    - (cd /tmp && sha256sum --check --ignore-missing SHA256SUMS && tar -xzf flinkform-Linux-X64.tar.gz -C /usr/local/bin)

flinkform test:
  extends: .flinkform
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - flinkform test --install-flink --junit "$CI_PROJECT_DIR/flinkform-tests.xml"
  artifacts:
    when: always
    reports:
      junit: flinkform-tests.xml

flinkform plan:
  extends: .flinkform
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    # The plan reports the same errors.
    - flinkform validate --format code-quality > code-quality.json || true
    - |
      # A merged result has the target branch's newer commits too, which are not this request's changes.
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      if [ -n "$AXUAL_CLIENT_SECRET" ]; then
        flinkform plan --flink --install-flink --comment --base "$base"
      else
        flinkform diff --flink --install-flink --comment "$base"
      fi
  artifacts:
    when: always
    reports:
      codequality: code-quality.json

flinkform apply:
  extends: .flinkform
  resource_group: flinkform
  interruptible: false
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $DRIFT_CHECK != "true"
  script:
    - exec flinkform apply --flink --install-flink --auto-approve --only-reviewed --allow-waiting --comment

flinkform drift:
  extends: .flinkform
  rules:
    - if: $DRIFT_CHECK == "true"
  script:
    - flinkform plan --detailed-exitcode

flinkform schemas:
  extends: .flinkform
  rules:
    - if: $DRIFT_CHECK == "true"
  script:
    - flinkform pull-schemas --check
  # A change that breaks no job is only a warning.
  allow_failure:
    exit_codes: 2
