- id: flinkform-validate
  name: flinkform validate
  description: Checks the manifests and the Flink SQL. For a project in a subfolder, add `args` with -C and the folder.
  entry: flinkform validate
  language: rust
  files: \.(sql|ya?ml|avsc)$
  pass_filenames: false
