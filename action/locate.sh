#!/usr/bin/env bash
# Decides which flinkform to run, and where it will be.
set -euo pipefail

if [[ -n $INPUT_BINARY ]]; then
  [[ $INPUT_BINARY != *$'\n'* ]] || { echo "::error::binary must be one path"; exit 1; }
  echo "binary=$INPUT_BINARY" >>"$GITHUB_OUTPUT"
  exit
fi

release='^v[0-9]+\.[0-9]+\.[0-9]+$'
version=$INPUT_VERSION
if [[ -z $version ]]; then
  if [[ $ACTION_REF =~ $release ]]; then version=$ACTION_REF; else version=source; fi
fi
if [[ $version != source && ! $version =~ $release ]]; then
  echo "::error::version must be a release such as v0.1.0, or source"
  exit 1
fi

name=$version
if [[ $version == source ]]; then
  name=$(cd "$GITHUB_ACTION_PATH" && find Cargo.toml Cargo.lock src -type f -print0 | sort -z | xargs -0 cat | git hash-object --stdin)
  echo "cache-key=flinkform-$RUNNER_OS-$RUNNER_ARCH-$name" >>"$GITHUB_OUTPUT"
fi
folder=$RUNNER_TEMP/flinkform-$name
suffix=
[[ $RUNNER_OS != Windows ]] || suffix=.exe
printf '%s\n' "version=$version" "folder=$folder" "binary=$folder/bin/flinkform$suffix" >>"$GITHUB_OUTPUT"
