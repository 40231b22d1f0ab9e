#!/bin/sh
# `helm test`: a write to the primary can be read from every server, and Sentinel could fail over.
set -eu
. "$(dirname "$0")/common.sh"

# expect PATTERN HOST PORT COMMAND... repeats the command until its reply fits.
expect() {
    pattern=$1
    shift
    until reply=$(ask "$@") && has "$reply" "$pattern"; do
        [ "$(now)" -lt "$deadline" ] || { log "Failed: $*: ${reply:-no reply}" && exit 1; }
        sleep 1
    done
    log "Passed: $*"
}

deadline=$(($(now) + 30))
primary=$SERVERS
if [ -n "${SENTINELS:-}" ]; then
    for sentinel in $SENTINELS; do
        expect OK "$sentinel" "$SENTINEL_PORT" SENTINEL CKQUORUM "$PRIMARY_NAME"
    done
    find_primary
fi
[ -z "${PRIMARY_SERVICE:-}" ] || expect master "$PRIMARY_SERVICE" "$PORT" ROLE

key=slotwise:helm-test value=$(now)
expect OK "$primary" "$PORT" SET "$key" "$value" EX 60
for server in $SERVERS; do
    expect "$value" "$server" "$PORT" GET "$key"
done
expect 1 "$primary" "$PORT" DEL "$key"
