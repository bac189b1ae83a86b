#!/bin/sh
# Takes off the node all that install.sh has put there. If it is cut off, the next run finishes.
stage=$(dirname "$0")
# shellcheck source=packaging/image/host/common.sh
. "$stage/common.sh"

stay() {
  die "coreward stays on this node, and the pod will try again. If pods would lose exclusive CPUs, delete them, or" \
    "first roll out settings.pods.placement=false."
}

if [ ! -f "$owner_file" ]; then
  # The kubelet has made this folder for the pod.
  [ -n "$(other_installation)" ] || rmdir /run/coreward 2>/dev/null || true
  echo "The chart has installed nothing on this node."
  exit 0
fi
check_owner

remove_doctor_timer
if [ -f "$setup_mark" ]; then
  "$program" setup --undo || stay
  rm "$setup_mark"
fi
if [ -x "$prefix/share/coreward/uninstall" ]; then
  "$prefix/share/coreward/uninstall" || stay
fi
rm -f "$settings" "$settings.new"
[ "$(readlink "$link")" != "$program" ] || rm "$link"
for folder in "${settings%/*}" /etc/coreward "$units-preset" "$units/timers.target.wants"; do
  [ ! -d "$folder" ] || rmdir --ignore-fail-on-non-empty "$folder"
done
# The owner's file goes last, since it says that there is something to remove.
find "$prefix" -mindepth 1 ! -path "$owner_file" -delete
rm -r "$prefix"
echo "coreward is removed from this node."
