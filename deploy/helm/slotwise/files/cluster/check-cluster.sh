#!/bin/sh
# `helm test`: every pod finds the cluster up, and a write to each shard reaches all its pods.

# shellcheck disable=SC2016,SC2046
set -eu
. "$(dirname "$0")/views.sh"

# check SHARD prints what is wrong with it.
check() {
    primary=$(query 'is_own && shard == wanted && slots { print host }' wanted="$1")
    [ -n "$primary" ] || { echo "shard $1 has no primary with slots" && return; }
    # One of these keys is all but sure to be in the shard's slots. The others are redirected.
    value=$(now)
    key=$(seq -f "SET slotwise:helm-test:%g $value EX 60" $((20 * primaries)) | ask "$primary" "$PORT" |
        awk 'NF { count++ } $0 == "OK" { key = "slotwise:helm-test:" count } END { print key }')
    [ -n "$key" ] || { echo "$primary takes no writes" && return; }
    for host in $(pods_of "$1"); do
        has "$(printf 'READONLY\nGET %s\n' "$key" | ask "$host" "$PORT")" "$value" ||
            echo "$host lacks a write to $primary"
        has "$(ask "$host" "$PORT" CLUSTER INFO)" cluster_state:ok || echo "$host finds the cluster down"
    done
    seq -f "DEL slotwise:helm-test:%g" $((20 * primaries)) | ask "$primary" "$PORT" >/dev/null
}

read_size
deadline=$(($(now) + 30))
for shard in $(seq 0 $((primaries - 1))); do
    while survey $(pods_of "$shard") && fault=$(check "$shard") && [ -n "$fault" ]; do
        [ "$(now)" -lt "$deadline" ] || { log "Failed: $fault" && exit 1; }
        sleep 1
    done
    log "Passed: shard $shard"
done
