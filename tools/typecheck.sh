#!/bin/sh
# Strict mypy on the source, or on the paths named (walksplat/export).
# The four folders only form a package under the name walksplat, so mypy runs beside a link of that name.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
linked=$(mktemp -d)
trap 'rm -r "$linked"' EXIT
ln -s "$root" "$linked/walksplat"
cd "$linked"
[ $# -gt 0 ] || set -- walksplat/capture walksplat/models walksplat/export walksplat/edge walksplat/tools
"$root/.venv/bin/mypy" --config-file "$root/pyproject.toml" --cache-dir "$root/.mypy_cache" "$@"
