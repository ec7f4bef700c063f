# Fails when the platform differs from the main branch, or a change to another team's topic breaks a job.
name: flinkform drift

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: OWNER/flinkform@v0.1.0
        with:
          command: plan
          comment: false
          fail-on-changes: true
          api-url: ${{ vars.AXUAL_API_URL }}
          realm: ${{ vars.AXUAL_REALM }}
          client-id: ${{ vars.AXUAL_CLIENT_ID }}
          client-secret: ${{ secrets.AXUAL_CLIENT_SECRET }}

  schemas:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: OWNER/flinkform@v0.1.0
        with:
          command: check-schemas
          api-url: ${{ vars.AXUAL_API_URL }}
          realm: ${{ vars.AXUAL_REALM }}
          client-id: ${{ vars.AXUAL_CLIENT_ID }}
          client-secret: ${{ secrets.AXUAL_CLIENT_SECRET }}
