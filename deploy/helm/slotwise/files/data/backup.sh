#!/bin/sh
# Copies a snapshot of each primary's data into a new folder under /backups, and then removes all
# but the newest KEEP. A folder gets its name only once it is complete, checked and synced.
set -eu
. "$(dirname "$0")/data.sh"

# fetch HOST FILE
fetch() {
    log "Copying $1"
    cli "$1" "$PORT" --rdb "$partial/$2" || fail "$1 gave no snapshot"
    if [ "$VERIFY" = true ]; then
        directives 'databases|loadmodule' | slotwise --check "$partial/$2" - || fail "the snapshot of $1 does not load"
    fi
    sync "$partial/$2"
}

# Prints a replica that follows $primary, or else $primary. Sentinel would take a copy that it sees
# on the primary for one more replica.
best_source() {
    for server in $SERVERS; do
        info=$(ask "$server" "$PORT" INFO replication)
        if has "$info" master_link_status:up && [ "$(field "$info" master_host)" = "$primary" ]; then
            echo "$server"
            return
        fi
    done
    echo "$primary"
}

# Prints the slots' owners, and fails while keys move, since they could be in no snapshot.
steady_owners() {
    found=$(slot_owners)
    [ -n "$found" ] || fail "the cluster is down"
    for owner in $(echo "$found" | cut -d' ' -f1); do
        state=$(ask "$owner" "$PORT" CLUSTER NODES && ask "$owner" "$PORT" CLUSTER INFO)
        ! has "$state" '.*myself.* \[[0-9]+-[<>]-|cluster_slot_migration_active_tasks:[1-9]' || fail "slots are moving"
    done
    echo "$found"
}

cd /backups
# A CronJob keeps its own runs apart, but not those that are started by hand.
exec 9>".$BACKUP_NAME.lock"
flock 9

partial=.$BACKUP_NAME.partial
trap 'rm -rf "$partial"' EXIT
rm -rf "$partial"
mkdir "$partial"
while backup=$BACKUP_NAME-$(date -u +%Y%m%dT%H%M%SZ) && [ -e "$backup" ]; do sleep 1; done

case $MODE in
standalone)
    fetch "$SERVERS" dump.rdb
    ;;
replicated)
    find_primary || fail "most Sentinels do not answer"
    fetch "$(best_source)" dump.rdb
    ;;
cluster)
    before=$(steady_owners)
    count=0
    for address in $(echo "$before" | cut -d' ' -f1); do
        fetch "$address" "dump-$count.rdb"
        count=$((count + 1))
    done
    after=$(steady_owners)
    [ "$after" = "$before" ] || fail "slots have changed their owners meanwhile"
    ;;
esac

sync "$partial"
mv -T "$partial" "$backup"
sync .
log "Saved $backup"

printf '%s\n' "$BACKUP_NAME"-* | grep -Ex "$BACKUP_NAME-[0-9]{8}T[0-9]{6}Z" | grep -Fvx "$backup" |
    sort -r | tail -n "+$KEEP" | while read -r old; do
    # Half a backup must not keep the name of a whole one.
    mv -T "$old" "$partial"
    rm -rf "$partial"
    log "Removed $old"
done
