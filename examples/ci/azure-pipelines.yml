# Needs the variables AXUAL_API_URL, AXUAL_REALM, AXUAL_CLIENT_ID and the secret AXUAL_CLIENT_SECRET,
# a build validation policy on the default branch, an environment `flinkform` with an exclusive lock, and
# "Contribute to pull requests" for the build service.
trigger: [main]

schedules:
  - cron: "17 * * * *"
    displayName: approved grants
    branches: {include: [main]}
    always: true
  - cron: "43 2 * * *"
    displayName: drift
    branches: {include: [main]}
    always: true

lockBehavior: sequential

pool:
  vmImage: ubuntu-latest

variables:
  FLINKFORM_RELEASE: https://github.com/OWNER/flinkform/releases/download/v0.1.0
  install: |
    set -eu
    curl -fsSL --output-dir /tmp --remote-name-all "$FLINKFORM_RELEASE/flinkform-Linux-X64.tar.gz" "$FLINKFORM_RELEASE/SHA256SUMS"
    cd /tmp && sha256sum --check --ignore-missing SHA256SUMS && sudo tar -xzf flinkform-Linux-X64.tar.gz -C /usr/local/bin

stages:
  - stage: plan
    condition: or(eq(variables['Build.Reason'], 'PullRequest'), eq(variables['Build.CronSchedule.DisplayName'], 'drift'))
    jobs:
      - job: test
        condition: eq(variables['Build.Reason'], 'PullRequest')
        steps:
          - {checkout: self, fetchDepth: 0}
          - bash: $(install)
          - bash: exec flinkform test --install-flink
      - job: plan
        steps:
          - {checkout: self, fetchDepth: 0}
          - bash: $(install)
          - bash: |
              if [ "$BUILD_REASON" != PullRequest ]; then
                exec flinkform plan --detailed-exitcode
              elif [ "$SYSTEM_PULLREQUEST_ISFORK" = True ]; then
                exec flinkform diff --flink --install-flink --comment HEAD^1
              fi
              exec flinkform plan --flink --install-flink --comment --base HEAD^1
            env:
              AXUAL_CLIENT_SECRET: $(AXUAL_CLIENT_SECRET)
              SYSTEM_ACCESSTOKEN: $(System.AccessToken)
      - job: schemas
        condition: ne(variables['Build.Reason'], 'PullRequest')
        steps:
          - {checkout: self, fetchDepth: 0}
          - bash: $(install)
          # A change that breaks no job exits 2.
          - bash: flinkform pull-schemas --check || [ $? = 2 ]
            env:
              AXUAL_CLIENT_SECRET: $(AXUAL_CLIENT_SECRET)

  - stage: apply
    dependsOn: []
    condition: and(eq(variables['Build.SourceBranch'], 'refs/heads/main'), ne(variables['Build.CronSchedule.DisplayName'], 'drift'))
    jobs:
      - deployment: apply
        environment: flinkform
        strategy:
          runOnce:
            deploy:
              steps:
                - {checkout: self, fetchDepth: 0}
                - bash: $(install)
                - bash: exec flinkform apply --flink --install-flink --auto-approve --only-reviewed --allow-waiting --comment
                  env:
                    AXUAL_CLIENT_SECRET: $(AXUAL_CLIENT_SECRET)
                    SYSTEM_ACCESSTOKEN: $(System.AccessToken)
