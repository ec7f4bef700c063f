#!/usr/bin/env bash
# Turns the action's inputs into one call of flinkform.
set -euo pipefail

is_on() {
  case $1 in
    true | True | TRUE) return 0 ;;
    false | False | FALSE | "") return 1 ;;
    *) echo "::error::a switch must be true or false" && exit 1 ;;
  esac
}

# Adds each word of $2 as an argument, with $1 before it.
add_each() {
  local word words=()
  read -r -d '' -a words <<<"$2" || true
  for word in ${words[@]+"${words[@]}"}; do args+=("$1$word"); done
}

# Adds the arguments of a plan, less those that only a live plan takes.
add_those_that_diff_takes() {
  local words=()
  read -r -d '' -a words <<<"$1" || true
  set -- ${words[@]+"${words[@]}"}
  while (($#)); do
    case $1 in
      --overwrite-drift | --take-over | --request-again | --allow-older | --out=* | --parallelism=*) ;;
      --out | --parallelism) (($# < 2)) || shift ;;
      --base=*) INPUT_BASE=${1#*=} ;;
      --base) (($# < 2)) || { shift && INPUT_BASE=$1; } ;;
      *) args+=("$1") ;;
    esac
    shift
  done
}

for name in API_URL REALM CLIENT_ID CLIENT_SECRET; do
  input=INPUT_$name
  [[ -z ${!input} ]] || export "AXUAL_$name=${!input}"
done

command=$INPUT_COMMAND
args=()
add_each --app= "${INPUT_APPS//,/ }"
add_each --env= "${INPUT_ENVIRONMENTS//,/ }"

login=${AXUAL_CLIENT_SECRET:-}${AXUAL_OIDC_TOKEN:-}${AXUAL_OIDC_TOKEN_FILE:-}${AXUAL_AUTH_PASSWORD:-}
if [[ $command == plan && -z $login && -n $INPUT_BASE${GITHUB_BASE_REF:-} && " $INPUT_ARGS " != *" --sandbox "* ]]; then
  echo "::notice::There are no platform credentials, as on a fork's pull request, so this is a diff of two revisions and no live plan."
  command='diff'
  add_those_that_diff_takes "$INPUT_ARGS"
else
  add_each "" "$INPUT_ARGS"
fi

case $command in
  validate)
    ! is_on "$INPUT_DENY_WARNINGS" || args+=(--deny-warnings)
    ;;
  test)
    args+=(--install-flink ${INPUT_JUNIT:+"--junit=$INPUT_JUNIT"})
    ;;
  diff | plan | apply)
    ! is_on "$INPUT_COMMENT" || args+=(--comment)
    ! is_on "$INPUT_PRUNE" || args+=(--prune)
    ! is_on "${INPUT_FLINK:-}" || args+=(--flink --install-flink)
    ;;
  check-schemas)
    status=0
    "$BINARY" -C "$INPUT_WORKING_DIRECTORY" pull-schemas --check ${args[@]+"${args[@]}"} || status=$?
    if ((status == 2)) && ! is_on "$INPUT_FAIL_ON_CHANGES"; then
      echo "::warning::A topic has changed since its schema was saved. No job breaks."
      exit 0
    fi
    exit "$status"
    ;;
  *)
    echo "::error::command must be validate, test, diff, plan, apply or check-schemas"
    exit 1
    ;;
esac

case $command in
  diff | plan) ! is_on "$INPUT_FAIL_ON_CHANGES" || args+=(--detailed-exitcode) ;;
  apply) ! is_on "$INPUT_ONLY_REVIEWED" || args+=(--only-reviewed) ;;
esac
case $command in
  diff) args+=(--merge-base -- "${INPUT_BASE:-${GITHUB_BASE_REF:?diff needs the base input outside a pull request}}") ;;
  plan) args+=(${INPUT_BASE:+"--base=$INPUT_BASE"}) ;;
  apply) args+=(--auto-approve --allow-waiting ${INPUT_BASE:+"--base=$INPUT_BASE"}) ;;
esac

exec "$BINARY" -C "$INPUT_WORKING_DIRECTORY" "$command" ${args[@]+"${args[@]}"}
