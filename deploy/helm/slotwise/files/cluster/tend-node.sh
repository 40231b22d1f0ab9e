#!/bin/sh
# Runs beside a node for as long as that does, and does what Redis Cluster leaves to an operator:
# it introduces the node, gives it a role, and forgets nodes whose volumes were lost. It changes
# only its own node, one step at a time, so it may be cut off at any point.

# shellcheck disable=SC2016
set -u
. "$(dirname "$0")/views.sh"

joined=/run/slotwise/joined

tell() {
    log "$*: $(ask "$POD_IP" "$PORT" "$@")"
}

# Whether this node's own view, in $own_view, leaves nothing to do.
is_quiet() {
    [ -e "$joined" ] && printf '%s\n' "$own_view" | awk -v pods=$((primaries * (replicas + 1))) '
        $8 != "connected" || $5 ~ /fail[?]?(,|$)/ { is_troubled = 1 }
        END { exit is_troubled || NR < pods }'
}

# Whether this node is in touch with an owner of every slot. Then no other node's data counts.
is_covered() {
    holds 'viewer == self && state == "up" && is_linked { total += slots }
        END { if (total == 16384) print "yes" }' self="$SELF"
}

# Prints the address of each pod that has answered, unless it and this node are in touch.
strangers() {
    query '
        is_own && id != me { address[id] = ip; pod[id] = host }
        viewer == self && is_linked { reached[id] = ip }
        id == me && is_linked && ip == my_ip { reaches_me[viewer] }
        END { for (id in address) if (reached[id] != address[id] || !(pod[id] in reaches_me)) print address[id] }
    ' self="$SELF" me="$me" my_ip="$my_ip"
}

# Forgets the nodes that lost their volumes. At a start, when the size is sure to be current, it
# also forgets those that were removed while this pod was down.
forget_the_gone() {
    is_covered || return 0
    [ -e "$joined" ] && is_starting=0 || is_starting=1
    for id in $(query 'viewer == self && !slots && id != mine &&
        (state == "gone" || is_starting && state == "away" && (shard >= primaries || ordinal > replicas)) { print id }
    ' self="$SELF" mine="$my_primary" is_starting="$is_starting" primaries="$primaries" replicas="$replicas"); do
        tell CLUSTER FORGET "$id"
    done
}

follow_the_head() {
    if holds 'viewer == self && id == head && is_linked' self="$SELF" head="$head"; then
        tell CLUSTER REPLICATE "$head"
    fi
}

# Takes a share of the slots whose data is nowhere: all of them in a new cluster, and those of a
# shard that has lost every volume. Any pod might know better, so all must have answered. The shards
# without slots take their turns in order.
claim_free_slots() {
    # shellcheck disable=SC2046
    [ -z "$strangers" ] && answered $(all_pods) || return 0
    share=$(query '
        is_own { has_replica[primary] }
        slots { claims[id ranges] = id; owner_state[id] = state; owner_shard[id] = shard }
        END {
            for (claim in claims) {
                id = claims[claim]
                if (owner_state[id] == "gone" && !(id in has_replica)) continue
                has_slots[owner_shard[id]]
                for (i = split(claim, words, /[ -]/); i > 1; i -= 2)
                    for (slot = words[i - 1] + 0; slot <= words[i] + 0; slot++) is_taken[slot]
            }
            for (shard = primaries - 1; shard >= 0; shard--) if (!(shard in has_slots)) { takers++; first = shard }
            if (!takers || first != my_shard) exit
            for (slot = 0; slot < 16384; slot++) if (!(slot in is_taken)) free[++count] = slot
            count = int((count + takers - 1) / takers)
            for (i = 1; i <= count; i++) {
                if (i == 1 || free[i - 1] != free[i] - 1) print free[i]
                if (i == count || free[i + 1] != free[i] + 1) print free[i]
            }
        }' primaries="$primaries" my_shard="$SHARD")
    [ -n "$share" ] || return 0
    if holds 'state == "gone" && slots && shard == mine' mine="$SHARD"; then
        log "Every pod of this shard has lost its data. Its slots start empty"
    fi
    for id in $(query 'is_own { has_replica[primary] } viewer == self && state == "gone" && slots { owners[id] }
        END { for (id in owners) if (!(id in has_replica)) print id }' self="$SELF"); do
        tell CLUSTER FORGET "$id"
    done
    tell CLUSTER BUMPEPOCH
    # shellcheck disable=SC2086
    tell CLUSTER ADDSLOTSRANGE $share
}

# progress HOST prints "GENERATION OFFSET". Offsets compare only within one generation.
progress() {
    info=$(ask "$1" "$PORT" INFO)
    has "$info" loading:0 && echo "$(field "$info" master_repl_generation) $(field "$info" master_repl_offset)"
}

# Whether every other replica has answered, and this one comes first. A write that WAITAOF confirmed
# may be on the missing primary and on any one of them.
is_most_advanced() {
    # shellcheck disable=SC2046
    answered $(pods_of "$SHARD" | grep -Fxv "$primary_host") || return 1
    ranking=
    for host in $(query 'is_own && primary == mine { print host }' mine="$my_primary"); do
        ranking="$ranking$(progress "$host") $host
" || return 1
    done
    [ "$(printf %s "$ranking" | sort -k1,1nr -k2,2nr -k3,3 | awk 'NR == 1 { print $3 }')" = "$SELF" ]
}

# A replica that has restarted does not stand for election, and none can win once most primaries
# have lost their volumes.
succeed_the_primary() {
    if [ "$primary_state" = away ]; then
        [ $(($(now) - primary_seen)) -ge "$PRIMARY_WAIT" ] || return 0
        holds 'viewer == self && id == mine && flags ~ /fail(,|$)/' self="$SELF" mine="$my_primary" || return 0
        has "$(ask "$POD_IP" "$PORT" INFO)" 'db0:|master_repl_offset:[1-9]' || return 0
    fi
    # Another pod of the shard has taken over, and this node has yet to hear of it.
    ! holds 'is_own && shard == mine && slots' mine="$SHARD" || return 0
    is_most_advanced || return 0
    # Pods that do not answer make all this take seconds, in which there may have been an election.
    node_lines "$SELF" "$POD_IP" | grep -Eq " myself,[^ ]* $my_primary " || return 0
    # shellcheck disable=SC2046
    if holds 'viewer == self && slots { voters++; gone += (state == "gone") }
        END { if (2 * gone >= voters) print "no majority" }' self="$SELF"; then
        # Without a vote, only hearing from every pod shows that the slots are still this shard's.
        [ -n "$strangers" ] || ! answered $(all_pods) || fail_over "$SELF" TAKEOVER
    else
        fail_over "$SELF" FORCE
    fi
}

# Prints why this pod is not ready yet.
objection() {
    if [ -n "$strangers" ] || ! holds 'viewer != self' self="$SELF"; then
        echo "this node has yet to meet the others"
    elif [ "$my_primary" != - ]; then
        has "$(ask "$POD_IP" "$PORT" INFO replication)" master_link_status:up ||
            echo "this replica has yet to sync with $primary_host"
    elif [ "$my_slots" -eq 0 ] && { [ "$head" != "$me" ] || ! is_covered; }; then
        echo "this node has neither slots nor a primary. Slots are first given out once every pod answers"
    fi
    for host in $(query 'is_own && primary != "-" && primary != me { print host }' me="$me"); do
        [ "$(field "$(ask "$host" "$PORT" INFO replication)" master_host)" != "$my_ip" ] ||
            echo "$host takes this pod's address for its primary's"
    done
}

# configured DIRECTIVE DEFAULT prints what the release's configuration says.
configured() {
    awk -v name="$1" -v value="$2" '$1 == name { value = $2 } END { print value }' /etc/slotwise/slotwise.conf
}

join() {
    reason=$(objection)
    if [ -n "$reason" ]; then
        waiting "$reason"
    elif [ "$(ask "$POD_IP" "$PORT" CONFIG SET \
        repl-diskless-sync "$(configured repl-diskless-sync yes)" \
        repl-diskless-sync-delay "$(configured repl-diskless-sync-delay 5)" \
        repl-diskless-sync-max-replicas "$(configured repl-diskless-sync-max-replicas "$replicas")")" = OK ]; then
        log "This node has its place in the cluster"
        touch "$joined"
    fi
}

tend() {
    # shellcheck disable=SC2046
    survey $(all_pods) $(printf '%s\n' "$own_view" | awk '$3 != "-" { print $3 }')
    read -r me my_ip my_primary my_slots <<END
$(query 'is_own && host == self { print id, ip, primary, slots }' self="$SELF")
END
    [ -n "$me" ] || return 0
    read -r primary_state primary_host <<END
$(query 'viewer == self && id == mine { print state, host }' self="$SELF" mine="$my_primary")
END
    head=$(head_of "$SHARD" | cut -d' ' -f1)

    strangers=$(strangers)
    for address in $strangers; do
        ask "$POD_IP" "$PORT" CLUSTER MEET "$address" "$PORT" "$BUS_PORT" >/dev/null
    done
    forget_the_gone

    [ -e "$joined" ] || join

    [ "$primary_state" = away ] || primary_seen=$(now)
    if [ "$my_primary" = - ]; then
        if [ "$my_slots" -eq 0 ]; then
            if [ "$head" = "$me" ]; then claim_free_slots; else follow_the_head; fi
        fi
    elif [ "$primary_state" != up ]; then
        if holds 'viewer == self && id == mine && slots' self="$SELF" mine="$my_primary"; then
            succeed_the_primary
        elif is_covered; then
            follow_the_head
        fi
    fi
}

primary_seen=$(now)
while :; do
    read_size
    own_view=$(node_lines "$SELF" "$POD_IP")
    if is_quiet; then
        primary_seen=$(now)
    elif [ -n "$own_view" ]; then
        tend
    fi
    # A survey asks every pod, so a large cluster's are further apart.
    if [ -e "$joined" ]; then sleep $((3 + primaries / 4)); else sleep "$((primaries / 10)).5"; fi
done
