#!/bin/sh
# Runs after a cluster's install. It loads one snapshot at a time into a server of its own, and sends
# each key to its slot's owner, so the snapshots may come from any number of primaries.
#
# Argo CD runs it at every sync. So it records its progress in a function library, which unlike a key
# outlasts FLUSHALL and eviction.
set -eu
. "$(dirname "$0")/data.sh"

RECORD=slotwise_restore

# record STATE
record() {
    for owner in $addresses; do
        cli "$owner" "$PORT" -e FUNCTION LOAD REPLACE "#!lua name=$RECORD
redis.register_function{function_name='$RECORD', callback=function() return '$1' end, flags={'no-writes'}}" >/dev/null
    done
}

# Prints a MIGRATE for every few keys of each slot. valkey-cli reads keys as it quotes them.
migrations() {
    for range; do
        echo "CLUSTER SLOT-STATS SLOTSRANGE ${range%-*} ${range#*-}"
    done | scratch --raw |
        awk 'last == "key-count" && $0 { print "CLUSTER GETKEYSINSLOT", slot, $0 } { slot = last; last = $0 }' |
        scratch --no-raw |
        COMMAND="MIGRATE $owner $PORT \"\" 0 60000 REPLACE $(with_password AUTH) KEYS" awk '
            function flush() { if (count) print ENVIRON["COMMAND"] keys; count = 0; keys = "" }
            $1 == "1)" || count == 100 { flush() }
            sub(/^ *[0-9]+\) /, "") { keys = keys " " $0; count++ }
            END { flush() }'
}

# send SLOTS... copies the function libraries, and moves these slots' keys to $owner.
send() {
    # The CLI ends the payload with a line feed.
    scratch --raw FUNCTION DUMP | head -c -1 |
        cli "$owner" "$PORT" -e -X payload FUNCTION RESTORE payload REPLACE >/dev/null
    # NOKEY is for keys that have expired meanwhile.
    if error=$(migrations "$@" | scratch --raw 2>&1 | grep -Evx -m1 'OK|NOKEY'); then
        fail "$owner has only some of its keys: $error"
    fi
}

# Sets $owners and their $addresses. Fails unless each of them finds the cluster up.
find_owners() {
    owners=$(slot_owners)
    addresses=$(echo "$owners" | cut -d' ' -f1)
    for owner in $addresses; do
        has "$(ask "$owner" "$PORT" CLUSTER INFO)" cluster_state:ok || return 1
    done
    [ -n "$owners" ]
}

deadline=$(($(now) + 600))
until find_owners; do
    [ "$(now)" -lt "$deadline" ] || fail "the cluster has not formed"
    sleep 1
done

states=$(for owner in $addresses; do cli "$owner" "$PORT" --raw FCALL_RO "$RECORD" 0; done)
if has "$states" 'finished$'; then
    log "The cluster has been restored before, so nothing is restored"
    exit 0
fi
! has "$states" 'begun$' || fail "an earlier restore was cut short. Uninstall, delete the claims, and install again"

for owner in $addresses; do
    size=$(cli "$owner" "$PORT" -e --raw DBSIZE)
    if [ "$size" -ne 0 ]; then
        log "The cluster is not empty, so nothing is restored"
        exit 0
    fi
done

files=$(snapshots)
# A cluster has only one database. No key is sent unless every snapshot loads.
printf '%s\n' "$files" | while IFS= read -r file; do
    mkdir -p "$SCRATCH"
    ln -sf "$file" "$SCRATCH/dump.rdb"
    directives loadmodule | slotwise --check "$SCRATCH/dump.rdb" --databases 1 - || fail "$file does not load"
done

record begun
printf '%s\n' "$files" | while IFS= read -r file; do
    mkdir -p "$SCRATCH"
    ln -sf "$file" "$SCRATCH/dump.rdb"
    start_scratch_server <<END
cluster-enabled emulated
$(directives 'loadmodule|proto-max-bulk-len|tls-[a-z-]*-file|tls-cluster')
END
    # The backup of a restored cluster has that cluster's record.
    scratch FUNCTION DELETE "$RECORD" >/dev/null
    indexes=$(scratch --raw FT._LIST | tr '\n' ' ')
    [ -z "${indexes% }" ] || log "These search indexes are not restored, and need their FT.CREATE: $indexes"
    size=$(scratch --raw DBSIZE)
    echo "$owners" | while read -r owner slots; do
        # shellcheck disable=SC2086
        send $slots
    done
    [ -z "$(scratch --raw RANDOMKEY 2>&1)" ] || fail "some keys of $file were not sent"
    log "Restored $file, with $size keys"
    stop_scratch_server
done
record finished
