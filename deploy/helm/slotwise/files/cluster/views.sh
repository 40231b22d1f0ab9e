#!/bin/sh
# How the scripts of a cluster see it. They keep no state, and decide from what the nodes say.
#
# Beside what common.sh reads, the environment has NAME (the release's) and DOMAIN (that of its
# pods). The size is in a file, so that changing it restarts no pod.

# The awk programs are meant to keep their dollar signs.
# shellcheck disable=SC2016 source=../common.sh
. "$(dirname "$0")/common.sh"

# Sets $primaries, $replicas and $revision to those of the installed release.
# shellcheck disable=SC2034
read_size() {
    read -r primaries replicas revision </etc/slotwise/cluster-size
}

# pods_of SHARD prints host names.
pods_of() {
    seq -f "$NAME-shard-$1-%g.$DOMAIN" 0 "$replicas"
}

all_pods() {
    for number in $(seq 0 $((primaries - 1))); do
        pods_of "$number"
    done
}

# node_lines HOST [ADDRESS] prints what that pod knows, with the first eight columns and the slots
# of $views. It prints nothing if another pod answers, as one may while DNS has an old address.
node_lines() {
    ask "${2:-$1}" "$PORT" CLUSTER NODES | awk -v viewer="$1" '
        NF >= 8 && $3 !~ /handshake/ {
            split($2, names, ",")
            ip = names[1]
            sub(/:[0-9]+@[0-9]+$/, "", ip)
            line = viewer " " $1 " " (names[2] == "" ? "-" : names[2]) " " (ip == "" ? "-" : ip)
            line = line " " $3 " " $4 " " $7 " " $8
            for (i = 9; i <= NF; i++) if ($i !~ /^\[/) line = line " " $i
            lines[++count] = line
            if ($3 ~ /myself/) is_genuine = (names[2] == viewer)
        }
        # One write for each line keeps those of different pods apart.
        END { for (i = 1; is_genuine && i <= count; i++) { print lines[i]; fflush() } }'
}

# survey HOST... asks these pods, a few at a time, and sets $views to a line for each node that
# each of them knows. `query` names the columns.
survey() {
    views=$(
        asked=0
        for host in $(printf '%s\n' "$@" | sort -u); do
            if [ "$host" = "${SELF:-}" ]; then node_lines "$host" "$POD_IP"; else node_lines "$host"; fi &
            asked=$((asked + 1))
            [ $((asked % 12)) -ne 0 ] || wait
        done
        wait
    )
    views=$(printf '%s\n' "$views" | sort | awk -v prefix="$NAME-shard-" '
        NF { lines[++count] = $0 }
        NF && $3 != "-" { host[$2] = $3 }
        $5 ~ /myself/ { current[$3] = $2 }
        END {
            for (i = 1; i <= count; i++) {
                $0 = lines[i]
                # A node learns the host name of another only from that node itself.
                if ($8 == "connected" && $3 == "-") $8 = "connecting"
                $3 = ($2 in host) ? host[$2] : "-"
                state = !($3 in current) ? "away" : current[$3] == $2 ? "up" : "gone"
                shard = ordinal = -1
                if (index($3, prefix) == 1) {
                    split(substr($3, length(prefix) + 1), numbers, /[-.]/)
                    shard = numbers[1]
                    ordinal = numbers[2]
                }
                $8 = $8 " " state " " shard " " ordinal
                print
            }
        }')
}

# query PROGRAM [NAME=VALUE]... runs awk on $views, with these variables for each line:
#
#   viewer                     the pod that says this
#   id, host, ip, flags, epoch the node, which is in that `shard` and has that `ordinal`
#   primary                    the ID of its primary, or "-"
#   is_linked                  whether the viewer is in touch with it
#   is_own                     whether it is the viewer itself
#   state                      "up" if it answered, "gone" if its pod answered as another node,
#                              as after the loss of its volume, and otherwise "away"
#   slots, ranges              how many slots it owns, and which, as in "0-99 200-200"
query() (
    program=$1
    shift
    printf '%s\n' "$views" | awk '
        !NF { next }
        {
            viewer = $1; id = $2 ""; host = $3; ip = $4; flags = $5; primary = $6 ""; epoch = $7
            is_linked = ($8 == "connected"); is_own = (flags ~ /myself/)
            state = $9; shard = $10; ordinal = $11; slots = 0; ranges = ""
            for (column = 12; column <= NF; column++) {
                if (split($column, ends, "-") == 1) ends[2] = ends[1]
                slots += ends[2] - ends[1] + 1
                ranges = ranges " " ends[1] "-" ends[2]
            }
        }
        '"$program" "$@" -
)

# holds PROGRAM [NAME=VALUE]...: whether the query prints anything.
holds() {
    [ -n "$(query "$@")" ]
}

# answered HOST...: whether all these pods are in the survey.
answered() {
    for host; do
        case $views in "$host "* | *"
$host "*) ;; *) return 1 ;; esac
    done
}

# head_of SHARD prints "ID HOST" of the shard's primary, if that has answered. In a shard without
# slots, it is the first pod that replicates no other.
head_of() {
    query 'is_own && shard == wanted && primary == "-" {
        print (slots ? epoch : -1), ordinal, id, host
    }' wanted="$1" | sort -k1,1nr -k2,2n | awk 'NR == 1 { print $3, $4 }'
}

# heirs_of ID prints the replicas to which that primary could hand over now, the first pod first.
# Primaries vote only for a node that they know as a replica.
heirs_of() {
    for host in $(query '
        is_own && slots { voters[viewer] }
        is_own && primary == owner { heirs[host] = ordinal }
        is_linked && primary == owner { knows[viewer, host] }
        END {
            for (host in heirs) {
                is_known = 1
                for (viewer in voters) if (!((viewer, host) in knows)) is_known = 0
                if (is_known) print heirs[host], host
            }
        }' owner="$1" | sort -n | cut -d' ' -f2); do
        ! has "$(ask "$host" "$PORT" INFO replication)" master_link_status:up || echo "$host"
    done
}

# fail_over HOST [FORCE | TAKEOVER] promotes that replica, and waits for as long as an attempt lasts.
fail_over() {
    log "Promoting $1${2:+ by $2}"
    [ "$(ask "$1" "$PORT" CLUSTER FAILOVER ${2:+"$2"})" = OK ] || return 1
    attempt_ends=$(($(now) + 6))
    until has "$(ask "$1" "$PORT" INFO replication)" role:master; do
        [ "$(now)" -lt "$attempt_ends" ] || return 1
        sleep 0.2
    done
}

# waiting REASON logs the reason, unless it was the last one too.
waiting() {
    [ "$1" = "${reported:-}" ] || log "Waiting: $1"
    reported=$1
}
