#!/bin/sh
# When Sentinel may promote this server. It passes over a replica whose replica-priority is 0.
#
# A write that WAITAOF confirmed may be on the primary and on any one replica. Sentinel promotes the
# best replica that it reaches, even if another has more or still confirms the old primary's writes.

# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

priority() {
    ask "$POD_IP" "$PORT" CONFIG GET replica-priority | grep -Ex '[0-9]+'
}

set_priority() {
    [ "$(ask "$POD_IP" "$PORT" CONFIG SET replica-priority "$1")" = OK ]
}

# is_most_advanced PRIMARY SERVERS: whether all other replicas among these have answered, and have
# no more than this one. If not, $other is the INFO of the first that stands in the way.
is_most_advanced() {
    for server in $2; do
        case $server in "$SELF" | "$1") continue ;; esac
        other=$(ask "$server" "$PORT" INFO persistence replication)
        has "$other" loading:0 || return 1
        # Asked last, so that a write which reaches both does not count as the other's lead.
        own=$(ask "$POD_IP" "$PORT" INFO replication)
        has "$own" role: || return 1
        # Offsets compare only within one generation of the history.
        mine=$(field "$own" master_repl_generation) theirs=$(field "$other" master_repl_generation)
        if [ "${mine:-0}" -eq "${theirs:-0}" ]; then
            mine=$(field "$own" master_repl_offset) theirs=$(field "$other" master_repl_offset)
        fi
        [ "${mine:-0}" -ge "${theirs:-0}" ] || return 1
    done
}

# Lets Sentinel promote this replica once it has synced, or once it has the best copy of the data
# and the primary has stayed away.
stand_for_promotion() {
    missing_since=$(now)
    while sleep 1; do
        info=$(ask "$POD_IP" "$PORT" INFO)
        if ! has "$info" 'master_link_status:up|role:master'; then
            # Even a refusal shows that the primary is there.
            if ! has "$info" loading:0 || ! has "$info" 'db[0-9]+:|master_repl_offset:[1-9]' ||
                [ -n "$(ask "$(field "$info" master_host)" "$PORT" PING)" ]; then
                missing_since=$(now)
            fi
            [ $(($(now) - missing_since)) -ge "$PRIMARY_WAIT" ] || continue
            is_most_advanced "$(field "$info" master_host)" "$SERVERS" || continue
        elif find_primary && ! is_undisputed; then
            # Sentinel has yet to reach the primary, and would depose it while it takes writes.
            [ $(($(now) - missing_since)) -ge "$PRIMARY_WAIT" ] || continue
        fi
        ! set_priority 100 || return 0
    done
}

# Whether Sentinel may be about to give the primary up: some have missed a reply to the PING that
# they send each second, and no majority has had it.
is_slipping_from_sentinels() {
    {
        for sentinel in $SENTINELS; do
            ask "$sentinel" "$SENTINEL_PORT" SENTINEL MASTER "$PRIMARY_NAME" |
                sed -n '/^last-ok-ping-reply$/{n;p;}' &
        done
        wait
    } | awk -v sentinels="$SENTINELS" '
        { if ($1 > 1500) late++; else content++ }
        END { exit !(late && 2 * content <= split(sentinels, names)) }'
}

# note_rivals INFO OFFSET takes the primary's INFO and this replica's offset. $rivals are the
# replicas that may have more: one that has left the primary counts until this one has caught up.
note_rivals() {
    [ -z "$last_offset" ] || [ "$2" -lt "$last_offset" ] || rivals=$followers
    last_offset=$(field "$1" master_repl_offset)
    followers=$(printf '%s\n' "$1" | sed -n 's/^slave[0-9]*:ip=\([^,]*\),.*state=online.*/\1/p')
    rivals=$(printf '%s\n' "$rivals" "$followers" | sort -u)
}

# Sets $danger to the reason why promoting this server now could lose a confirmed write, if any.
find_danger() {
    read -r role followed _ _ offset _ <<END
$(ask "$POD_IP" "$PORT" ROLE | tr '\n' ' ')
END
    if [ "$role" = master ]; then
        danger='' rivals=$SERVERS last_offset=''
        return
    fi
    [ "$role" = slave ] || return 1
    # DBSIZE needs every shard, so a primary that is stuck in a script does not pass.
    reply=$(printf '%s\n' DBSIZE PING 'INFO replication' | ask "$followed" "$PORT")
    danger=
    if has "$reply" '[0-9]+$' && has "$reply" 'PONG$' && has "$reply" role:master; then
        note_rivals "$reply" "$offset"
        ! is_slipping_from_sentinels || danger="the primary works, and only the Sentinels do not reach it"
    elif ! is_most_advanced "$followed" "$rivals"; then
        # The failover is over, and Sentinel is about to tell this replica.
        ! has "$other" role:master || return 1
        danger="the primary is missing, and another replica is too or has more"
    fi
}

# Keeps the priority at 0 while there is a danger. A round takes less time than Sentinel waits
# before a failover. The priority is set once for each danger, so that an operator can overrule it.
veto_lossy_failovers() {
    set +e
    reply_limit=$VETO_REPLY_LIMIT rivals=$SERVERS last_offset='' usual='' is_vetoing=''
    while sleep 1; do
        find_danger || continue
        if [ -n "$danger" ] && [ -z "$is_vetoing" ]; then
            # A request whose reply came too late may have set the 0 already.
            usual=${usual:-$(priority)}
            if [ -n "$usual" ] && set_priority 0; then
                log "Not to be promoted: $danger"
                is_vetoing=yes
            fi
        elif [ -z "$danger" ] && [ -n "$usual" ] && set_priority "$usual"; then
            log "May be promoted again"
            usual='' is_vetoing=''
        fi
    done
}
