#!/bin/sh
# Gives an empty volume its first snapshot. A server that has no append-only log yet begins one from it.
set -eu
. "$(dirname "$0")/data.sh"

if has_files; then
    log "The volume is not empty, so nothing is restored"
    exit 0
fi

snapshot=$(snapshots)
[ "$(printf '%s\n' "$snapshot" | wc -l)" -eq 1 ] ||
    fail "restore.path has several snapshots, as a cluster's backup does. Only mode: cluster takes more than one"

# has_files passes over this name, so a copy that is cut short or refused leaves the volume empty.
copy=/data/restoring.rdb
cat "$snapshot" >"$copy"
slotwise --check "$copy" /etc/slotwise/slotwise.conf || fail "$snapshot does not load"
sync "$copy"
mv "$copy" "/data/$SNAPSHOT_NAME"
sync /data
log "Restored $snapshot"
