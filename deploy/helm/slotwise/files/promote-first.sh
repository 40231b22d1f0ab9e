#!/bin/sh
# Runs before a replicated release becomes standalone, which keeps only the first pod, and makes that
# pod the primary. If this fails, the upgrade changes nothing.
#
# The environment and the files are the installed release's, which may be from an older chart.
set -eu
# shellcheck source=common.sh
. /etc/slotwise/common.sh

PATIENCE=90
first=${SERVERS%% *}

run_of() {
    field "$(ask "$1" "$PORT" INFO server)" run_id
}

# Sentinel reads a replica's priority every ten seconds, and prefers the lowest.
request_failover() {
    ask "$first" "$PORT" CONFIG SET replica-priority 1 >/dev/null
    for sentinel in $SENTINELS; do
        ask "$sentinel" "$SENTINEL_PORT" SENTINEL REPLICAS "$PRIMARY_NAME" | grep -A1 -x slave-priority | grep -qx 1 || continue
        [ "$(ask "$sentinel" "$SENTINEL_PORT" SENTINEL FAILOVER "$PRIMARY_NAME" COORDINATED)" != OK ] || break
    done
}

# Takes the next step, and prints what is still missing.
advance() {
    info=$(ask "$first" "$PORT" INFO replication)
    if ! find_primary; then
        echo "most Sentinels do not answer"
    elif has "$views" '.*failover_in_progress'; then
        echo "a failover is under way"
    elif [ "$primary" != "$first" ] && has "$info" master_link_status:up && has "$info" 'slave_priority:[1-9]'; then
        request_failover
        echo "Sentinel has yet to promote $first"
    elif ! has "$info" role:master || echo "$views" | grep -Fqv " $first "; then
        echo "$first is neither a synced replica nor every Sentinel's primary"
    elif [ -n "${PRIMARY_SERVICE:-}" ] && [ "$(run_of "$PRIMARY_SERVICE")" != "$(run_of "$first")" ]; then
        echo "the Service does not lead to $first"
    fi
}

deadline=$(($(now) + PATIENCE))
reported=
while reason=$(advance) && [ -n "$reason" ]; do
    [ "$(now)" -lt "$deadline" ] || { log "Failed: $reason" && exit 1; }
    [ "$reason" = "$reported" ] || log "Waiting: $reason"
    reported=$reason
    sleep 1
done

# With the mark of stop-sentinel.sh, the first pod does not hand over again when it is replaced.
for sentinel in $SENTINELS; do
    ask "$sentinel" "$SENTINEL_PORT" ACL SETUSER stopping >/dev/null
done
log "$first is the primary"
