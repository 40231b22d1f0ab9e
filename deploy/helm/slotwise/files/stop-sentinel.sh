#!/bin/sh
# Runs before a Sentinel is stopped. It stays for up to STOP_WAIT seconds, until no failover is under
# way and the other Sentinels are in touch with each other, so that a rollout leaves a majority.
set -eu
. "$(dirname "$0")/common.sh"

# The mark that is_stopping looks for: a user who is switched off and may do nothing.
ask "$POD_IP" "$SENTINEL_PORT" ACL SETUSER stopping >/dev/null

deadline=$(($(now) + STOP_WAIT))
# The first second lets a failover show that was asked for just before the mark.
while sleep 1 && [ "$(now)" -lt "$deadline" ] && find_primary; do
    missing='' stopping='' staying='' is_later=''
    doubted=$(doubted_by_sentinels SENTINELS)
    for sentinel in $SENTINELS; do
        if [ "$sentinel" = "$SELF" ]; then
            is_later=yes
        elif is_stopping "$sentinel"; then
            # Of two that are to stop, the later in the list goes first.
            stopping=yes
            [ -z "$is_later" ] || missing=$sentinel
        elif has "$(ask "$sentinel" "$SENTINEL_PORT" PING)" PONG; then
            staying=yes
            ! has "$doubted" "$sentinel$" || missing=$sentinel
        else
            missing=$sentinel
        fi
    done
    # This is no rollout: all pods are being stopped, perhaps to take a new password.
    [ -z "$stopping" ] || [ -n "$staying" ] || missing=
    [ -n "$missing" ] || has "$views" '.*failover_in_progress' || exit 0
    log "Waiting for ${missing:-a failover}"
done
