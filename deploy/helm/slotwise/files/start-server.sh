#!/bin/sh
# Starts a server of a replicated release in the role that Sentinel gives it. This is the
# container's command, and not an init container, so that it also runs after a crash.
#
# A pod that Sentinel does not name starts as a replica, with priority 0: Sentinel cannot promote
# it until it has synced. The pod that Sentinel names has just lost its memory, and maybe its
# volume, and its replicas would copy that loss. So it stays down, which makes Sentinel replace it,
# unless no other server has anything better.
set -eu
. "$(dirname "$0")/candidacy.sh"

# Prints why this pod, which Sentinel names, may not be the primary yet.
objection() {
    has "$views" '.*failover_in_progress' && echo "a failover is under way" && return
    for server in $SERVERS; do
        [ "$server" != "$SELF" ] || continue
        info=$(ask "$server" "$PORT" INFO)
        if has "$info" role:master; then
            echo "$server is a primary"
        elif has "$info" 'slave_priority:[1-9]' && [ $(($(now) - started)) -lt "$PRIMARY_WAIT" ]; then
            # Sentinel passes over a replica that was long cut off, so this wait has an end.
            echo "$server can take over"
        elif ! has_files && { ! has "$info" role:slave || has "$info" 'loading:1|db[0-9]+:'; }; then
            echo "this pod has no data, and $server may have some"
        fi
    done
}

started=$(now)
reported=
while :; do
    if ! find_primary; then
        reason="most Sentinels do not answer"
        started=$(now)
    elif [ "$primary" = "$SELF" ]; then
        reason=$(objection)
    else
        reason=
    fi
    [ -n "$reason" ] || break
    [ "$reason" = "$reported" ] || log "Waiting: $reason"
    reported=$reason
    sleep 1
done

# Sentinel has the server rewrite this file, but each start decides anew.
config=/run/slotwise/slotwise.conf
{
    cat /etc/slotwise/slotwise.conf
    with_password masterauth
    echo "replica-announce-ip $SELF"
} >"$config"

if [ "$primary" = "$SELF" ]; then
    # A pod without data comes this far only if no other has any.
    [ -z "${RESTORE_FROM:-}" ] || sh "$(dirname "$0")/restore.sh"
    log "Starting as the primary"
else
    log "Starting as a replica of $primary"
    printf 'replicaof %s %s\nreplica-priority 0\n' "$primary" "$PORT" >>"$config"
fi
{
    [ "$primary" = "$SELF" ] || stand_for_promotion
    [ -z "${VETO_REPLY_LIMIT:-}" ] || veto_lossy_failovers
} &
exec slotwise "$config" "$@"
