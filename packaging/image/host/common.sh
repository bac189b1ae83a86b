# shellcheck shell=sh disable=SC2034,SC2154  # the scripts that read this use the variables, and set $stage
# What install.sh and remove.sh share. They run on the node, as the unit coreward-chart.service.
set -eu
umask 022

# A folder of its own can be removed whole, and /opt is writable even where /usr is not.
prefix=/opt/coreward
program=$prefix/bin/coreward
link=/usr/local/bin/coreward
units=/etc/systemd/system
settings=/etc/coreward/conf.d/50-chart.toml
# The release that has installed coreward here; the checksum of what it installed; a mark that it has run setup.
owner_file=$prefix/release
checksum_file=$prefix/checksum
setup_mark=$prefix/has-run-setup
# What a failed setup was given, and its message; a mark that the chart has enabled coreward-isolcpus.
setup_failure=$prefix/failed-setup
isolcpus_mark=$prefix/has-enabled-isolcpus
manifest=$prefix/share/coreward/installed-files
unfinished=/var/lib/coreward/migration.json

die() {
  echo "$*" >&2
  exit 2
}

# Prints the unit of a coreward that the chart has not installed, if there is one.
other_installation() {
  for folder in /usr/lib/systemd/system /lib/systemd/system /usr/local/lib/systemd/system "$units"; do
    unit=$folder/coreward.service
    [ -e "$unit" ] || continue
    [ -f "$owner_file" ] && grep -qsxF "$unit" "$manifest" && continue
    echo "$unit"
    return
  done
}

check_owner() {
  [ ! -s "$owner_file" ] || [ "$(cat "$owner_file")" = "$RELEASE" ] ||
    die "The Helm release $(cat "$owner_file") has installed coreward on this node, so $RELEASE changes nothing." \
      "Use that namespace and name. To hand the node to this release, empty $owner_file there."
}

remove_doctor_timer() {
  [ -L "$units/coreward-doctor.timer" ] || return 0
  [ "$(readlink "$units/coreward-doctor.timer")" = "$prefix/share/coreward/coreward-doctor.timer" ] || return 0
  systemctl stop coreward-doctor.timer coreward-doctor.service
  systemctl --quiet disable coreward-doctor.timer coreward-doctor.service
  rm -f /run/coreward/doctor.prom
}

# A pod that was deleted while it waited for us has left its copy behind.
for folder in "${stage%/*}"/coreward-chart.??????; do
  [ "$folder" = "$stage" ] || rm -rf "$folder"
done
