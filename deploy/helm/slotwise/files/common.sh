#!/bin/sh
# What the chart's scripts share. They run in the server's image and in Valkey's, and need only a
# POSIX shell, the core utilities, sed, awk and valkey-cli.
#
# The pod's environment has SELF (its own host name), SERVERS and SENTINELS (all host names),
# PORT, SENTINEL_PORT, PRIMARY_NAME, and where they are in use REDISCLI_AUTH and TLS_DIR.

# A container's first process ignores every signal that it does not handle.
trap 'exit 143' TERM

log() {
    echo "$(date -u +%FT%TZ) $*" >&2
}

now() {
    date +%s
}

# cli HOST PORT ARGUMENT... runs valkey-cli, for at most $time_limit seconds if that is set.
cli() (
    host=$1 number=$2
    shift 2
    if [ -n "${TLS_DIR:-}" ]; then
        set -- --tls --cacert "$TLS_DIR/ca.crt" --cert "$TLS_DIR/tls.crt" --key "$TLS_DIR/tls.key" "$@"
    fi
    exec timeout "${time_limit:-0}" valkey-cli -h "$host" -p "$number" --raw "$@"
)

# ask HOST PORT COMMAND... prints the reply, or nothing if none comes in $reply_limit seconds.
ask() (
    time_limit=${reply_limit:-3}
    cli "$@" 2>/dev/null | tr -d '\r'
)

# Whether the volume has data.
has_files() {
    [ -n "$(find /data -name lost+found -prune -o -type f ! -name restoring.rdb -print)" ]
}

# has INFO PATTERN: whether a line of the text starts with this regular expression.
has() {
    printf '%s\n' "$1" | grep -Eq "^($2)"
}

# field INFO NAME prints that field's value.
field() {
    printf '%s\n' "$1" | sed -n "s/^$2://p"
}

# Prints "EPOCH PRIMARY FLAGS" for each Sentinel that answers, the newest view first.
sentinel_views() {
    {
        for sentinel in $SENTINELS; do
            view_of "$sentinel" &
        done
        wait
    } | sort -rn
}

# The first reply alternates names and values. The second is a host and a port, and during a
# failover only it names the new primary.
view_of() {
    printf 'SENTINEL %s %s\n' MASTER "$PRIMARY_NAME" GET-MASTER-ADDR-BY-NAME "$PRIMARY_NAME" |
        ask "$1" "$SENTINEL_PORT" |
        awk -v port="$PORT" '
            { after[last] = $0; host = last; last = $0 }
            END { if (last == port) print after["config-epoch"], host, after["flags"] }'
}

# Sets $views, and $primary from the newest of them. Fails unless most Sentinels answer, since only
# a majority is sure to include one that took part in the last failover.
find_primary() {
    views=$(sentinel_views)
    primary=$(echo "$views" | awk 'NR == 1 { print $2 }')
    [ -n "$primary" ] && [ $((2 * $(echo "$views" | wc -l))) -gt "$(echo "$SENTINELS" | wc -w)" ]
}

# Whether most Sentinels are in touch with $primary, and none is replacing it.
is_undisputed() {
    ! has "$views" '.*failover_in_progress' &&
        [ $((2 * $(echo "$views" | grep -c " $primary master$"))) -gt "$(echo "$SENTINELS" | wc -w)" ]
}

# doubted_by_sentinels REPLICAS|SENTINELS prints those that any Sentinel has lost touch with.
doubted_by_sentinels() (
    for sentinel in $SENTINELS; do
        ask "$sentinel" "$SENTINEL_PORT" SENTINEL "$1" "$PRIMARY_NAME" |
            awk 'last == "ip" { host = $0 } last == "flags" && /s_down|disconnected/ { print host } { last = $0 }' &
    done
    wait
)

# is_stopping SENTINEL: whether stop-sentinel.sh has begun there.
is_stopping() {
    has "$(ask "$1" "$SENTINEL_PORT" ACL USERS)" 'stopping$'
}

# with_password DIRECTIVE... prints each directive with the password, if there is one. Every byte
# is escaped, so that none has a meaning of its own.
with_password() {
    [ -n "${REDISCLI_AUTH:-}" ] || return 0
    escaped=$(printf %s "$REDISCLI_AUTH" | od -An -v -tx1 | tr -d ' \n' | sed 's/../\\x&/g')
    for directive; do
        printf '%s "%s"\n' "$directive" "$escaped"
    done
}
