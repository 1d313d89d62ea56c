# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how they get installed.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
cache="$root/.cache"
environment="$cache/env"

say() { echo "kiln: $*" >&2; }

# An installation is current while its folder holds a copy of the list that it was made from, and has not moved.
stamp() { cat "$2" && echo "# $1"; }
is_current() { stamp "$1" "$2" | cmp -s - "$1/.installed-from"; }
mark_current() { stamp "$1" "$2" >"$1/.installed-from"; }

install_environment() {
  local list="$root/environment.yml" client
  is_current "$environment" "$list" && return
  say "installing the build environment in $environment"
  rm -rf "$environment" "$root/build"
  mkdir -p "$cache"
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$environment" --file "$list"
  elif client="$(command -v mamba || command -v conda)"; then
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$client" env create --quiet --prefix "$environment" --file "$list"
  else
    python3 -m venv --clear "$cache/rattler" ||
      { say "install micromamba, or Python 3 with its venv module (python3-venv on Debian)" && exit 4; }
    "$cache/rattler/bin/pip" install --quiet 'py-rattler>=0.15,<1' pyyaml
    "$cache/rattler/bin/python" "$root/scripts/create_environment.py" "$list" "$environment"
  fi >&2
  mark_current "$environment" "$list"
}

# install_python NAME REQUIREMENTS makes the virtual environment .cache/NAME.
install_python() {
  local folder="$cache/$1" list="$2"
  is_current "$folder" "$list" && return
  install_environment
  say "installing Python packages in $folder"
  "$environment/bin/python" -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --requirement "$list" >&2
  mark_current "$folder" "$list"
}
