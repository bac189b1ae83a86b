#!/bin/sh
# Brings the node to the image's coreward and the chart's settings, with the tarball's own installer. Where it has
# both already, as after a reboot, the service is not restarted.
stage=$(dirname "$0")
# shellcheck source=packaging/image/host/common.sh
. "$stage/common.sh"
new_program=$stage/tarball/files/bin/coreward

check_host() {
  reason=$("$new_program" --version 2>&1) ||
    die "coreward cannot be installed on this node: it needs glibc 2.34, systemd 249, and an /opt from which" \
      "programs may run. Nothing was changed. The program did not start: $reason"
  [ -w "$units" ] || die "coreward cannot be installed on this node: $units is read-only. Nothing was changed."
  [ "$(systemctl is-enabled coreward.service 2>/dev/null)" != masked ] ||
    die "coreward.service is masked on this node. Nothing was changed. To allow it: systemctl unmask coreward"
}

# With the node's other files, and by the program that is going to read them.
check_settings() {
  mkdir -p "$stage/trial/conf.d"
  [ ! -d /etc/coreward ] || cp -RL /etc/coreward/. "$stage/trial"
  cp "$stage/settings.toml" "$stage/trial/conf.d/${settings##*/}"
  # They may fit only the kubelet as setup leaves it.
  if [ "$SETUP" = false ]; then set -- plan; else set -- setup --dry-run; fi
  case $SETUP in
    general | low-latency)
      grep -qs "^# From .coreward setup --for $SETUP" "$stage/trial/coreward.toml" ||
        "$new_program" init --for "$SETUP" >"$stage/trial/coreward.toml"
      ;;
  esac
  "$new_program" --config "$stage/trial" "$@" >"$stage/report" || {
    cat "$stage/report"
    die "The chart's settings do not fit this node, which keeps those that it has."
  }
}

claim_node() {
  mkdir -p "$prefix"
  echo "$RELEASE" >"$owner_file"
}

install_files() {
  # An upgrade restarts the service, which hands its connection to the runtime over. A stop would close that.
  # The removal deletes the shipped TOML only while it equals the installed release's.
  ! cmp -s "$prefix/share/coreward/coreward.toml" /etc/coreward/coreward.toml || rm /etc/coreward/coreward.toml
  "$stage/tarball/install" --prefix "$prefix" >/dev/null
  [ -e "$link" ] || [ ! -w "${link%/*}" ] || ln -sfn "$program" "$link"
  # After a power cut the checksum must not vouch for files that never reached the disk.
  sync -f "$prefix" "$units"
  cp "$stage/checksum" "$checksum_file"
  echo "Installed $("$program" --version) in $prefix."
}

install_settings() {
  mkdir -p "${settings%/*}"
  cp "$stage/settings.toml" "$settings.new"
  sync "$settings.new"
  mv -f "$settings.new" "$settings"
  echo "Wrote $settings."
}

call_setup() {
  if [ "$SETUP" = true ]; then "$program" setup; else "$program" setup --for "$SETUP"; fi
}

# A setup that fails has restarted the kubelet twice. The kubelet then runs us again, so the same one is not repeated.
run_setup() {
  attempt=$({ echo "$SETUP" && cat "$stage/checksum" "$stage/settings.toml"; } | cksum)
  if [ -f "$setup_failure" ] && [ "$(head -n 1 "$setup_failure")" = "$attempt" ] && [ ! -f "$unfinished" ]; then
    tail -n +2 "$setup_failure"
    die "This setup has failed here before. To try it again, change the values or remove $setup_failure on the node."
  fi
  : >"$setup_mark"
  status=0
  call_setup >"$stage/report" 2>&1 || status=$?
  cat "$stage/report"
  rm -f "$setup_failure"
  [ "$status" != 3 ] || { echo "$attempt" && tail -n 20 "$stage/report"; } >"$setup_failure"
  [ "$status" = 0 ] || exit "$status"
}

start_units() {
  systemctl --quiet is-enabled coreward.service || systemctl --quiet enable coreward.service
  systemctl start coreward.service
  if "$ISOLCPUS"; then
    systemctl --quiet is-enabled coreward-isolcpus.service || : >"$isolcpus_mark"
    systemctl --quiet enable --now coreward-isolcpus.service
  elif [ -f "$isolcpus_mark" ]; then
    # One that the administrator has enabled, for the node's own settings, stays.
    systemctl --quiet disable --now coreward-isolcpus.service
    rm "$isolcpus_mark"
  fi
  if ! "$DOCTOR"; then
    remove_doctor_timer
  elif [ ! -e "$units/coreward-doctor.timer" ]; then
    systemctl --quiet link "$prefix/share/coreward/coreward-doctor.service"
    systemctl --quiet enable --now "$prefix/share/coreward/coreward-doctor.timer"
  fi
}

other=$(other_installation)
if [ -n "$other" ]; then
  [ ! -f "$owner_file" ] ||
    die "$other was installed beside the chart's coreward. Nothing was changed. Remove one of the two."
  echo "$other belongs to a package or to another install, which is left alone. This pod only reports on it."
  ! "$HAS_SETTINGS" || echo "The chart's settings are not written, so this pod will not be ready."
  [ "$SETUP" = false ] ||
    die "The chart does not run \`coreward setup\` here. Put this node into a pool with setup: false."
  exit 0
fi

check_owner
files_match=false settings_match=false
! cmp -s "$stage/checksum" "$checksum_file" || ! cmp -s "$new_program" "$program" ||
  [ ! -s "$owner_file" ] || [ ! -f "$units/coreward.service" ] || files_match=true
! cmp -s "$stage/settings.toml" "$settings" || settings_match=true
if "$files_match" && "$settings_match"; then
  echo "This node has the chart's coreward and settings already."
else
  check_host
  # Even a dry run of setup needs the unit.
  if [ "$SETUP" != false ] && [ ! -f "$units/coreward.service" ]; then
    claim_node
    install_files
    # If the checks refuse, the next boot must not start it either.
    systemctl --quiet disable coreward.service
    files_match=true
  fi
  # No settings can be checked until a setup that was cut off has been finished or undone.
  if [ "$SETUP" != false ] && [ -f "$unfinished" ]; then call_setup || true; fi
  check_settings
  claim_node
  # The settings go first. A service that runs keeps its last good ones if it does not know a new key, whereas one that
  # starts after a rollback would have none that it can read.
  "$settings_match" || install_settings
  # Either way the service restarts. That returns only once it has made a pass, so the metrics that the pod then reads
  # are about these settings.
  if "$files_match"; then systemctl try-restart coreward.service; else install_files; fi
fi
[ "$SETUP" = false ] || run_setup
start_units
