#!/bin/sh
# What the scripts for libraries, backups and restores share. In a cluster, SERVICE names any ready node.

# shellcheck source=../common.sh
. "$(dirname "$0")/common.sh"

# shellcheck disable=SC2034
LIBRARIES=/etc/slotwise-functions
SCRATCH=/run/slotwise/scratch

fail() {
    log "Failed: $*"
    exit 1
}

# as_plain_text FILE prints it without a byte order mark, carriage returns or leading blank lines.
as_plain_text() {
    LC_ALL=C sed '1s/^\xEF\xBB\xBF//; s/\r$//' "$1" | sed '/[^[:space:]]/,$!d'
}

# directives PATTERN prints the lines of the release's configuration whose names match.
directives() {
    sed -En "/^($1) /p" /etc/slotwise/slotwise.conf
}

# Starts a server that only this container can reach and that saves nothing, with the directives
# on standard input. Returns once it has loaded $SCRATCH/dump.rdb, if that exists.
start_scratch_server() {
    mkdir -p "$SCRATCH"
    cat >"$SCRATCH/slotwise.conf"
    env -u SLOTWISE_REQUIREPASS slotwise "$SCRATCH/slotwise.conf" --dir "$SCRATCH" --port 0 \
        --unixsocket "$SCRATCH/socket" --save '' --shards 1 --loglevel warning &
    scratch_server=$!
    until has "$(scratch INFO persistence 2>/dev/null)" loading:0; do
        kill -0 "$scratch_server" 2>/dev/null || fail "the server has stopped"
        sleep 0.1
    done
}

stop_scratch_server() {
    kill "$scratch_server"
    wait "$scratch_server"
    rm -r "$SCRATCH"
}

scratch() {
    env -u REDISCLI_AUTH valkey-cli -s "$SCRATCH/socket" "$@"
}

# Prints the snapshots that RESTORE_FROM names: a file, or those in a backup's folder.
snapshots() {
    if [ -d "$RESTORE_FROM" ]; then
        find -L "$RESTORE_FROM" -mindepth 1 -maxdepth 1 -type f -name '*.rdb' | sort | grep .
    else
        [ -f "$RESTORE_FROM" ] && printf '%s\n' "$RESTORE_FROM"
    fi || fail "restore.path names no snapshot: $RESTORE_FROM"
}

# Prints "ADDRESS SLOTS..." for each primary of a cluster, or nothing unless all slots are served.
slot_owners() {
    has "$(ask "$SERVICE" "$PORT" CLUSTER INFO)" cluster_state:ok || return 0
    ask "$SERVICE" "$PORT" CLUSTER NODES | awk '
        $3 ~ /master/ && $3 !~ /fail/ && $9 ~ /^[0-9]/ {
            sub(/:[0-9]+@.*/, "", $2)
            owners = owners $2
            for (i = 9; i <= NF && $i ~ /^[0-9]/; i++) {
                owners = owners " " $i
                served += split($i, ends, "-") == 1 ? 1 : ends[2] - ends[1] + 1
            }
            owners = owners "\n"
        }
        END { if (served == 16384) printf "%s", owners }' | sort -k2,2n
}
