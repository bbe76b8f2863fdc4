# shellcheck shell=bash
# What the scripts in this directory share: the cache, environments from
# conda-forge, and the user that runs servers.

set -euo pipefail
shopt -s nullglob inherit_errexit

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
# shellcheck disable=SC2034
tools=$checkout/test/tools

# Under root, the server's user must be able to read what is installed.
umask 022

# A make started from here is no part of the make that started us.
unset MAKEFLAGS MFLAGS MAKELEVEL

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

# run_each KIND NAME...: call every function KIND_NAME, then fail if any did.
run_each() {
	local kind=$1 name failed=()

	shift
	for name; do
		declare -F "${kind}_$name" >/dev/null || die "no $kind is named $name; choose from:" \
			"$(compgen -A function "${kind}_" | cut -d_ -f2- | xargs)"
	done
	for name; do
		echo "== $name"
		"${kind}_$name" || failed+=("$name")
	done
	((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
	echo "== passed: $*"
}

# A short name for whatever is on standard input.
digest() {
	sha256sum | cut -c1-12
}

# PostgreSQL refuses to run as root.
export FANNROUTE_SERVER_USER=${FANNROUTE_SERVER_USER:-nobody}

as_server_user() {
	if ((EUID == 0)); then
		(cd / && exec setpriv --reuid "$FANNROUTE_SERVER_USER" \
			--regid "$(id -g "$FANNROUTE_SERVER_USER")" --clear-groups "$@")
	else
		"$@"
	fi
}

give_to_server_user() {
	((EUID != 0)) || chown "$FANNROUTE_SERVER_USER:" "$1"
}

# Make a directory if need be and print its real path.  We run programs from
# it, so refuse one that another user could write to or swap for their own.
safe_directory() {
	local dir path owner mode

	mkdir -p "$1"
	[[ $(stat -c %u "$1") == "$EUID" ]] || die "$1 belongs to another user"
	dir=$(realpath "$1")
	path=$dir
	while [[ $path ]]; do
		read -r owner mode < <(stat -c '%u %a' "$path")
		((owner == EUID || owner == 0)) || die "$path belongs to another user"
		# The sticky bit protects what is inside; a user's own group is theirs.
		if ((8#$mode & 8#002)) ||
			{ ((8#$mode & 8#020)) && [[ $(stat -c %G "$path") != "$(id -un)" ]]; }; then
			if [[ $path == "$dir" ]] || ((!(8#$mode & 8#1000))); then
				die "other users can write to $path, so $dir is not safe to use"
			fi
		fi
		path=${path%/*}
	done
	echo "$dir"
}

default_cache() {
	local dir=${XDG_CACHE_HOME:-${HOME:-/nonexistent}/.cache}

	# Root's home is closed to the server's user.
	((EUID != 0)) || dir=/var/cache
	if mkdir -p "$dir" 2>/dev/null && [[ -w $dir ]]; then
		echo "$dir/fannroute"
	else
		echo "/var/tmp/fannroute-$EUID"
	fi
}

cache=$(safe_directory "${FANNROUTE_CACHE:-$(default_cache)}")

# once DIR CMD...: have CMD make DIR, unless an earlier run finished doing so.
once() (
	local dir=$1

	exec 9>"$dir.lock"
	flock 9
	if [[ ! -e $dir/.complete ]]; then
		rm -rf "$dir"
		"${@:2}" >&2 9>&-
		touch "$dir/.complete"
	fi
)

create_conda_env() {
	local dir=$1 conda

	conda=$(type -P micromamba || type -P mamba || type -P conda) ||
		die "install micromamba, mamba or conda${instead:+, or else $instead}"
	say "Fetching ${*:2} from conda-forge into $dir (once)."
	# With the packages beside them, environments share files by hard links.
	CONDA_PKGS_DIRS=$cache/packages MAMBA_ROOT_PREFIX=$cache/mamba \
		"$conda" create --yes --quiet --prefix "$dir" \
		--override-channels --channel conda-forge "${@:2}"
}

# conda_env NAME PACKAGE...: print the directory of an environment that holds
# the packages.  $instead may say how a user without conda can do without it.
conda_env() {
	local dir

	dir=$cache/$1-$(digest <<<"${*:2}")
	once "$dir" create_conda_env "$dir" "${@:2}"
	echo "$dir"
}
