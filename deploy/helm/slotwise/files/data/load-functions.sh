#!/bin/sh
# Runs beside a server, and loads the function libraries whenever that starts as a primary or becomes
# one. A replica gets them from its primary. The pod is not ready until the file $ready exists.
set -u
. "$(dirname "$0")/data.sh"

ready=/run/slotwise/functions-loaded

# A pod with an ended container gets no connections, so this one outlasts the server.
is_stopping=
trap 'is_stopping=yes' TERM

# Prints the errors.
load() {
    for file in "$LIBRARIES"/*; do
        reply=$(as_plain_text "$file" | cli "$POD_IP" "$PORT" -e -x FUNCTION LOAD REPLACE 2>&1) ||
            printf '%s: %s\n' "${file##*/}" "$reply"
    done
}

lacks_slots() {
    [ "$MODE" = cluster ] && ! has "$(ask "$POD_IP" "$PORT" CLUSTER NODES)" '.* myself,.*connected [0-9]'
}

loaded_into='' reported=''
while :; do
    info=$(ask "$POD_IP" "$PORT" INFO server persistence replication)
    [ -n "$info" ] || [ -z "$is_stopping" ] || exit 0
    run=$(field "$info" run_id)
    if has "$info" role:slave; then
        loaded_into=
        touch "$ready"
    elif ! has "$info" loading:0 || [ "$run" = "$loaded_into" ]; then
        :
    elif lacks_slots; then
        # In a cluster that has formed, the libraries come with the first slots.
        ! has "$(ask "$POD_IP" "$PORT" CLUSTER INFO)" cluster_slots_assigned:16384 || touch "$ready"
    else
        errors=$(load)
        if [ -z "$errors" ]; then
            log "Loaded the function libraries"
            loaded_into=$run
        elif [ "$errors" != "$reported" ]; then
            log "Trying again: $errors"
        fi
        reported=$errors
        # A server that refuses writes must still serve reads, and a full one the deletions that make room.
        if [ -z "$errors" ] || has "$errors" '[^ ]*: (OOM|MISCONF)' ||
            has "$(ask "$POD_IP" "$PORT" FUNCTION LIST)" library_name; then
            touch "$ready"
        fi
    fi
    if [ -e "$ready" ]; then sleep 2; else sleep 0.5; fi
done
