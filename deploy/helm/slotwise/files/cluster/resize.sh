#!/bin/sh
# Runs before and after each upgrade or rollback, and fits the cluster to WANTED_SIZE. Before, it
# clears the pods that are to go, and its failure keeps them. After, when that size is the installed
# one, it gives new shards their slots, and has the removed nodes forgotten.
#
# Slots move by CLUSTER MIGRATION, which leaves none half moved, so this may be cut off at any point.

# shellcheck disable=SC2016,SC2046
set -eu
. "$(dirname "$0")/views.sh"

# The seconds that it waits for anything but a migration.
PATIENCE=600
# How often a migration may start over.
MAX_RETRIES=5

look() {
    survey $(all_pods) $(query 'host != "-" { print host }')
}

pause() {
    waiting "$1"
    [ $(($(now) - progressed)) -lt "$PATIENCE" ] || { log "Failed: $1" && exit 1; }
    sleep 1
}

# Prints "even", or the next move as "FROM-SHARD TO-SHARD FIRST LAST...". It prints nothing unless
# the pods agree on an owner for every slot.
next_move() {
    query '
        slots && !((id ranges) in seen) {
            seen[id ranges]; total += slots
            if (shard < 0) is_foreign = 1
            owned[shard] += slots; owned_ranges[shard] = ranges
            if (shard > last) last = shard
        }
        END {
            if (total != 16384 || is_foreign) exit
            for (shard = (last < wanted ? wanted : last); shard >= 0; shard--) {
                due = shard >= wanted ? 0 : int(16384 / wanted) + (shard < 16384 % wanted)
                if (owned[shard] > due) { from = shard; surplus = owned[shard] - due }
                if (owned[shard] < due) { to = shard; lack = due - owned[shard] }
            }
            if (!surplus) { print "even"; exit }
            count = surplus < lack ? surplus : lack
            for (i = split(owned_ranges[from], words, /[ -]/); count > 0; i -= 2) {
                first = words[i] - count + 1
                if (first < words[i - 1] + 0) first = words[i - 1]
                count -= words[i] - first + 1
                move = " " first " " words[i] move
            }
            print from, to move
        }' wanted="$wanted_primaries"
}

# Prints why the slots of $source cannot go to $target yet.
obstacle() {
    if [ -z "$source" ] || [ -z "$target" ]; then
        echo "shard $from or $to has no primary"
    elif [ "$replicas" -gt 0 ] && [ -z "$(heirs_of "$target_id")" ]; then
        echo "$target has no synced replica"
    elif has "$(ask "$source" "$PORT" CLUSTER INFO && ask "$target" "$PORT" CLUSTER INFO)" \
        'cluster_state:fail|cluster_slot_migration_active_tasks:1'; then
        echo "the cluster is down, or other slots are moving"
    else
        # Function libraries come with the slots, and search indexes do not.
        wanted=$(ask "$source" "$PORT" FT._LIST) present=$(ask "$target" "$PORT" FT._LIST)
        missing=$(printf '%s\n' "$wanted" | grep -Fxv -e "$present" -e '' | tr '\n' ' ')
        [ -z "$missing" ] || echo "$target lacks the search indexes ${missing% }. Send it their FT.CREATE"
    fi
}

# after TEXT NAME prints the line that follows NAME.
after() {
    printf '%s\n' "$1" | sed -n "/^$2\$/{n;p;q;}"
}

# import FIRST LAST... returns once the task has ended in any way, as it does at a failover.
import() {
    log "Moving slots from $source to $target: $*"
    task=$(ask "$target" "$PORT" CLUSTER MIGRATION IMPORT "$@")
    has "$task" '[0-9a-f]{40}$' || { pause "$target answers: $task" && return; }
    while sleep 0.5; do
        status=$(ask "$target" "$PORT" CLUSTER MIGRATION STATUS ID "$task")
        case $(after "$status" state) in
        completed) progressed=$(now) && return ;;
        canceled | '') pause "the move was interrupted" && return ;;
        esac
        if [ "$(after "$status" retries)" -ge "$MAX_RETRIES" ]; then
            ask "$target" "$PORT" CLUSTER MIGRATION CANCEL ID "$task" >/dev/null
            log "Failed: $(after "$status" last_error)"
            exit 1
        fi
    done
}

balance() {
    while look && move=$(next_move) && [ "$move" != even ]; do
        [ -n "$move" ] || { pause "the pods do not agree on one of them as the owner of each slot" && continue; }
        read -r from to bounds <<END
$move
END
        source=$(head_of "$from" | cut -d' ' -f2)
        read -r target_id target <<END
$(head_of "$to")
END
        reason=$(obstacle)
        # shellcheck disable=SC2086
        if [ -n "$reason" ]; then pause "$reason"; else import $bounds; fi
    done
    log "The slots are spread evenly over $wanted_primaries primaries"
}

# Leaves no slots with a pod that lowering the number of replicas removes.
demote_the_leaving() {
    while look && id=$(query 'slots && ordinal > wanted { print id; exit }' wanted="$wanted_replicas") &&
        [ -n "$id" ]; do
        heir=$(heirs_of "$id" | head -n1)
        if ! holds 'host == heir && ordinal <= wanted' heir="$heir" wanted="$wanted_replicas" || ! fail_over "$heir"; then
            pause "a primary that is to go has no synced replica that stays"
        fi
    done
}

forget_the_removed() {
    removed='!slots && (shard >= primaries || ordinal > replicas)'
    set -- primaries="$primaries" replicas="$replicas"
    deadline=$(($(now) + 60))
    while holds "$removed"' && state == "up"' "$@" && [ "$(now)" -lt "$deadline" ]; do
        sleep 1
        look
    done
    query "$removed"' && state == "away" { print viewer, id }' "$@" | while read -r viewer id; do
        log "CLUSTER FORGET $id on $viewer: $(ask "$viewer" "$PORT" CLUSTER FORGET "$id" </dev/null)"
    done
}

read_size
read -r wanted_primaries wanted_replicas _ <<END
$WANTED_SIZE
END
views='' progressed=$(now)
if [ "$wanted_primaries" -lt "$primaries" ] || [ "$wanted_replicas" -lt "$replicas" ]; then
    until look && [ -n "$views" ]; do pause "no pod answers"; done
    [ "$wanted_primaries" -ge "$primaries" ] || balance
    demote_the_leaving
elif [ "$WANTED_SIZE" = "$primaries $replicas $revision" ]; then
    # An upgrade that mends pods which cannot start must not wait for them.
    until look && [ -n "$views" ]; do
        [ $(($(now) - progressed)) -lt 10 ] || { log "No pod answers, so no slots are moved" && exit 0; }
        sleep 1
    done
    balance
    forget_the_removed
fi
