# yaml-language-server: $schema=.schemas/flinkform.schema.json
version: 1
project: "stored" # marks what this repository deployed, so no other may have the same name
environments: # the platform's short names, in rollout order
  dev: {}
  prod:
    protected: true # changes made by hand, and edits that may not resume, block
