# shellcheck shell=bash
# What the harness's scripts share on the host.

PATH=$PATH:/usr/sbin:/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# Prints the comment that opens the calling script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# A prefix for every command that unpacks or boots something, so that none of it can touch the host.
unprivileged=()
((EUID != 0)) || unprivileged=(setpriv --reuid=nobody --regid=nogroup --clear-groups --no-new-privs)

# hand_over PATH...: lets the unprivileged commands use these files.
hand_over() { ((EUID != 0)) || chown -hR nobody:nogroup "$@"; }

# as_unprivileged COMMAND...
as_unprivileged() { "${unprivileged[@]}" "$@"; }
