#!/bin/sh
# Runs before a node is stopped. A primary swaps roles with a replica, which holds writes back for
# a moment and loses none. It waits for one that is still starting or syncing, but leaves half of
# the grace period for the last snapshot. A replica stays while its primary is down, since a rollout
# may not wait for that, and it may be elected.

# shellcheck disable=SC2016,SC2046
set -eu
. "$(dirname "$0")/views.sh"

read_size
started=$(now)
has_time() {
    [ $(($(now) - started)) -lt "$HAND_OVER_WAIT" ]
}

is_needed_as_replica() {
    [ -e /run/slotwise/joined ] && has "$(ask "$POD_IP" "$PORT" INFO replication)" master_link_status:down || return 1
    survey $(all_pods)
    holds 'is_own && host == self { mine = primary } slots { owners[id] } viewer != self { has_company = 1 }
        END { if (has_company && mine in owners) print "yes" }' self="$SELF"
}

while has_time && is_needed_as_replica; do
    sleep 1
done

survey "$SELF"
me=$(query 'is_own && slots { print id }')
[ -n "$me" ] && { [ "$replicas" -gt 0 ] || holds 'primary == me' me="$me"; } || exit 0

# All shards roll at once, and their elections would spoil each other.
sleep "$((SHARD % 10 / 2)).$((SHARD % 2 * 5))"

while has_time; do
    survey $(all_pods) $(query 'host != "-" { print host }')
    if holds 'is_own && id == me && !slots' me="$me"; then
        # Clients that still come here are redirected meanwhile.
        exec sleep 1
    fi
    heir=$(heirs_of "$me" | head -n1)
    if [ -n "$heir" ]; then
        ! fail_over "$heir" || continue
    elif ! holds 'is_own && id != me' me="$me"; then
        # The whole release is stopping.
        exit 0
    fi
    sleep 1
done
