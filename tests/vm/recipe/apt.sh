# shellcheck shell=bash
# Fetches Debian packages without privilege, from the mirror that the host uses.

debian_mirror() {
  # shellcheck disable=SC2016  # apt expands these
  apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
    awk '$1 ~ /^(bookworm|trixie|(old)*stable)$/ && $2 == "main" && !found++ {print $3} END {exit !found}'
}

# suite_apt SUITE ARGUMENT...: apt-get with lists of its own in ./apt-SUITE, as if no package were installed.
# It fetches for $architecture.
suite_apt() {
  local suite=$1 dir=$PWD/apt-$1 mirror
  shift
  if [[ ! -d $dir ]]; then
    mirror=$(debian_mirror) || { echo "apt's configuration names no Debian mirror" >&2 && return 1; }
    mkdir -p "$dir"/{lists,archives}/partial
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$dir/sources.list"
    # The host's hooks look after the host's own cache, and need root.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$dir/apt.conf"
  fi
  apt-get -qq -c "$dir/apt.conf" -o "Dir::Etc::SourceList=$dir/sources.list" -o Dir::Etc::SourceParts=- \
    -o "Dir::State::Lists=$dir/lists" -o "Dir::Cache=$dir" -o "Dir::Cache::Archives=$dir/archives" \
    -o Dir::State::Status=/dev/null -o Debug::NoLocking=1 -o Acquire::Retries=3 -o Acquire::Languages=none \
    -o APT::Update::Error-Mode=any -o "APT::Architecture=${architecture:?}" -o "APT::Architectures=$architecture" "$@"
}
