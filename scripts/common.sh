# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how they get installed.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
cache="$root/.cache"
environment="$cache/env"

export ORT_DISABLE_TELEMETRY=1

say() { echo "kiln: $*" >&2; }

# An installation is current while its folder holds a copy of the list that it was made from, and has not moved.
stamp() { cat "$2" && echo "# $1"; }
is_current() { stamp "$1" "$2" | cmp -s - "$1/.installed-from"; }
mark_current() { stamp "$1" "$2" >"$1/.installed-from"; }

# install_conda FOLDER LIST makes an environment from conda-forge.
install_conda() {
  local folder="$1" list="$2" client
  is_current "$folder" "$list" && return
  say "installing the packages of ${list#"$root"/} in $folder"
  rm -rf "$folder"
  mkdir -p "$cache"
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$folder" --file "$list"
  elif client="$(command -v mamba || command -v conda)"; then
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$client" env create --quiet --prefix "$folder" --file "$list"
  else
    python3 -m venv --clear "$cache/rattler" ||
      { say "install micromamba, or Python 3 with its venv module (python3-venv on Debian)" && exit 4; }
    "$cache/rattler/bin/pip" install --quiet 'py-rattler>=0.15,<1' pyyaml
    "$cache/rattler/bin/python" "$root/scripts/create_environment.py" "$list" "$folder"
  fi >&2
  mark_current "$folder" "$list"
}

install_environment() {
  is_current "$environment" "$root/environment.yml" || rm -rf "$root/build"
  install_conda "$environment" "$root/environment.yml"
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

# private_apt STATE ARCHITECTURE [SOURCE_LINE...] sets the array apt to a command that needs no root. The lines, such
# as "deb bookworm-backports", replace this machine's sources but keep its mirror.
private_apt() {
  local state="$1" line mirror
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  # This machine's own programs may use what is installed on it.
  [[ "$2" != "$(dpkg --print-architecture)" ]] || cp /var/lib/dpkg/status "$state"
  apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  if (($# > 2)); then
    # shellcheck disable=SC2016 # apt expands the field
    mirror="$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)"
    for line in "${@:3}"; do
      echo "${line% *} [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror ${line#* } main"
    done >"$state/sources.list"
    apt+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-)
  fi
  "${apt[@]}" update
}

# unpack_debian ARCHITECTURE PACKAGE... unpacks them, and what they need, into .cache/debian/ARCHITECTURE.
# The architecture may have a suffix, which keeps sets of packages apart. With -backports, they come from Debian 12's
# backports.
unpack_debian() {
  local folder="$cache/debian/$1" apt package
  is_current "$folder" <(echo "$@") && return
  say "unpacking ${*:2} in $folder"
  rm -rf "$folder"
  local state="$folder/.apt"
  if [[ "$1" == *-backports ]]; then
    private_apt "$state" "${1%%-*}" "deb bookworm" "deb bookworm-backports"
    apt+=(--target-release bookworm-backports)
  else
    private_apt "$state" "${1%%-*}"
  fi
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "${@:2}"
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
  rm -rf "$state"
  # Absolute links must stay inside the folder.
  find "$folder" -type l -lname '/*' | while read -r link; do ln -sfn "$folder$(readlink "$link")" "$link"; done
  mark_current "$folder" <(echo "$@")
}

# unpack_debian_source PACKAGE unpacks its makers' source into .cache/debian/PACKAGE-source.
unpack_debian_source() {
  local folder="$cache/debian/$1-source" apt
  is_current "$folder" <(echo "$1") && return
  say "unpacking the source of $1 in $folder"
  rm -rf "$folder"
  private_apt "$folder/.apt" amd64 "deb-src bookworm"
  (cd "$folder/.apt" && "${apt[@]}" source --download-only "$1")
  tar --extract --file "$folder/.apt/$1"_*.orig.tar.*[z2] --strip-components 1 --directory "$folder"
  rm -rf "$folder/.apt"
  mark_current "$folder" <(echo "$1")
}

# Unpacks other drivers, an emulator of aarch64 and a compiler for it.
unpack_platform_tools() {
  unpack_debian amd64 chromium chromium-common mesa-vulkan-drivers qemu-user-static g++-aarch64-linux-gnu \
    g++-12-aarch64-linux-gnu gcc-12-aarch64-linux-gnu cpp-12-aarch64-linux-gnu binutils-aarch64-linux-gnu \
    lib{c6,c6-dev,stdc++6,stdc++-12-dev,gcc-s1,gcc-12-dev}-arm64-cross linux-libc-dev-arm64-cross
}
