#!/usr/bin/env bash
# Downloads a release and checks its checksum, or builds the action's own source.
set -euo pipefail

if command -v "$BINARY" >/dev/null; then
  exit
elif [[ -z $VERSION ]]; then
  echo "::error::the binary input names no program"
  exit 1
elif [[ $VERSION == source ]]; then
  # From the action's folder, so that no Cargo configuration in the pull request applies.
  cd "$GITHUB_ACTION_PATH"
  exec cargo install --locked --path . --root "$FOLDER" --target-dir "$RUNNER_TEMP/flinkform-target"
fi

archive=flinkform-$RUNNER_OS-$RUNNER_ARCH.tar.gz
releases=${FLINKFORM_RELEASES_URL:-$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download}
mkdir -p "$FOLDER/bin"
cd "$FOLDER"
for file in "$archive" SHA256SUMS; do
  curl --fail --silent --show-error --location --retry 3 --output "$file" "$releases/$VERSION/$file"
done
if command -v sha256sum >/dev/null; then actual=$(sha256sum "$archive"); else actual=$(shasum -a 256 "$archive"); fi
if ! grep --quiet --fixed-strings --line-regexp "${actual%% *}  $archive" SHA256SUMS; then
  echo "::error::$archive does not match its checksum"
  exit 1
fi
tar -xzf "$archive" -C bin
