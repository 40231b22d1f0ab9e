#!/bin/sh
# Runs before a server is stopped. A primary has Sentinel swap it with a replica, which holds
# writes back for a moment and loses none. If that fails, the server's own shutdown still waits for
# its replicas, and Sentinel replaces it a few seconds later.
#
# Kubernetes may stop a pod while another is down, so a server also stays for up to STOP_WAIT
# seconds, until the others are back. A pod from an older chart lacks that variable.
set -eu
. "$(dirname "$0")/common.sh"

# Prints the other servers that are not in service. $SERVERS is as of this pod's start, and the
# release may have shrunk since.
missing_servers() {
    size=$(cat /run/slotwise/servers 2>/dev/null) || true
    doubted=$(doubted_by_sentinels REPLICAS)
    for server in $(echo "$SERVERS" | cut -d' ' -f"1-$size"); do
        [ "$server" != "$SELF" ] || continue
        other=$(ask "$server" "$PORT" INFO replication)
        if [ "$server" = "$primary" ]; then
            has "$other" role:master
        else
            # After a failover that it missed, a replica may still follow this server.
            has "$other" "master_host:$primary$" && has "$other" master_link_status:up &&
                has "$other" 'slave_priority:[1-9]' && ! has "$doubted" "$server$"
        fi || echo "$server"
    done
}

# The Sentinel that leads a failover must see it through, and a rollout is done with the last first.
request_failover() {
    for sentinel in $(echo "$SENTINELS" | awk '{ for (i = NF; i; i--) print $i }'); do
        is_stopping "$sentinel" && continue
        [ "$(ask "$sentinel" "$SENTINEL_PORT" SENTINEL FAILOVER "$PRIMARY_NAME" COORDINATED)" != OK ] || break
    done
}

end_of_wait=$(($(now) + ${STOP_WAIT:-0}))
while [ "$(now)" -lt $((end_of_wait + 20)) ] && find_primary; do
    info=$(ask "$POD_IP" "$PORT" INFO replication)
    if ! has "$info" role: || { has "$info" slave_priority:0 && has "$info" master_link_status:down; }; then
        # This server is of no use to the others.
        exit 0
    elif has "$views" '.*failover_in_progress'; then
        :
    elif has "$info" role:master && has "$info" 'connected_slaves:[1-9]'; then
        request_failover
    elif has "$info" role:master || ! echo "$views" | grep -Fq " $SELF "; then
        missing=$(missing_servers)
        [ -n "$missing" ] && [ "$(now)" -lt "$end_of_wait" ] || exit 0
        log "Waiting for $missing"
    fi
    sleep 1
done
