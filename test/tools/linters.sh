# shellcheck shell=bash
# What lint and format share: the pinned programs, and the files they look at.

# shellcheck source=test/tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Their verdicts change from one release to the next.
# shellcheck disable=SC2034
linters=$(conda_env linters clang-format=22.1.0 clang-tools=22.1.0 clang=22.1.0 \
	ruff=0.16.9 shellcheck=0.11.0)/bin
export RUFF_NO_CACHE=true

cd "$checkout" || exit

# files PATTERN: the files that match, among those in $FILES or else all.
files() {
	local roots=(.ci bench src test)

	[[ ! ${FILES-} ]] || read -ra roots <<<"$FILES"
	find "${roots[@]}" -type f -name "$1" | sort
}

# on_files PATTERN CMD...: run CMD on the files that match, if there are any.
on_files() {
	files "$1" | xargs --no-run-if-empty "${@:2}"
}
