#!/bin/sh
# Takes off the node all that install.sh has put there. If it is cut off, the next run finishes.
stage=$(dirname "$0")
# shellcheck source=packaging/image/host/common.sh
. "$stage/common.sh"

stay() {
  die "coreward stays on this node, and the pod will try again. If pods would lose exclusive CPUs, delete them, or" \
    "first roll out settings.pods.placement=false with remove=false."
}

if [ ! -f "$owner_file" ]; then
  # The kubelet has made this folder for the pod.
  [ -n "$(other_installation)" ] || rmdir /run/coreward 2>/dev/null || true
  echo "The chart has installed nothing on this node."
  exit 0
fi
check_owner

undo_setup() {
  # The undo must not begin where the rest of the removal would be refused.
  [ -f "$unfinished" ] || report=$("$program" before-removal 2>&1) || { printf '%s\n' "$report" && stay; }
  # It would leave in place what the chart's settings need.
  [ ! -f "$settings" ] || mv -f "$settings" "$settings.new"
  "$program" setup --undo || {
    [ ! -f "$settings.new" ] || mv -f "$settings.new" "$settings"
    stay
  }
  rm "$setup_mark"
}

remove_doctor_timer
other=$(other_installation)
# A package that came after the chart takes the node over, with its state and whatever a setup has done.
if [ -z "$other" ]; then
  [ ! -f "$setup_mark" ] || undo_setup
  [ ! -x "$prefix/share/coreward/uninstall" ] || "$prefix/share/coreward/uninstall" || stay
fi
rm -f "$settings" "$settings.new"
# These are left only beside a package, or if `uninstall` was cut off after it had removed itself.
if [ -f "$manifest" ]; then
  while read -r file; do rm -f "$file"; done <"$manifest"
  systemctl daemon-reload
  for unit in coreward.service coreward-isolcpus.service; do
    if [ -n "$other" ] && [ -L "$units/multi-user.target.wants/$unit" ]; then
      systemctl --quiet reenable "$unit" && systemctl try-restart "$unit"
    fi
  done
fi
[ "$(readlink "$link")" != "$program" ] || rm "$link"
for folder in "${settings%/*}" /etc/coreward "$units-preset" "$units/timers.target.wants"; do
  [ ! -d "$folder" ] || rmdir --ignore-fail-on-non-empty "$folder"
done
# The owner's file goes last, since it says that there is something to remove.
find "$prefix" -mindepth 1 ! -path "$owner_file" -delete
rm -r "$prefix"
echo "coreward is removed from this node."
