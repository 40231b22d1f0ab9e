#!/bin/sh
# Runs beside each server of a replicated release, and keeps the Service on the primary.
#
# The Service's selector names one pod, so it cannot lead to two. A server that is promoted takes it
# at once. Every pod also compares it with Sentinel's view every few seconds, which mends whatever
# was missed. Connections outlive a change of the selector, so a former primary ends them itself.
#
# Besides what common.sh reads, the environment has POD_NAME, SERVICE_PATH (in the API) and
# SELECTOR (in JSON, with POD for the pod's name).
set -eu
. "$(dirname "$0")/common.sh"

account=/run/account
case $KUBERNETES_SERVICE_HOST in
*:*) api="[$KUBERNETES_SERVICE_HOST]" ;;
*) api=$KUBERNETES_SERVICE_HOST ;;
esac

# request [OPTION...] prints the Service. The token is renewed, and must not be on a command line.
request() {
    echo "Authorization: Bearer $(cat $account/token)" |
        curl --silent --show-error --fail --max-time 2 --noproxy '*' --cacert $account/ca.crt --header @- "$@" \
            "https://$api:$KUBERNETES_SERVICE_PORT$SERVICE_PATH?pretty=false&fieldManager=slotwise-primary-service"
}

# member NAME prints that string from $service.
member() {
    printf '%s\n' "$service" | sed -n "s|.*\"$1\":\"\([^\"]*\)\".*|\1|p"
}

# lead_to POD [VERSION] changes nothing if the Service is no longer at that version.
lead_to() {
    patch="{\"metadata\":{${2:+\"resourceVersion\":\"$2\"}},\"spec\":{\"selector\":${SELECTOR%%POD*}$1${SELECTOR#*POD}}}"
    request --request PATCH --header 'Content-Type: application/merge-patch+json' --data "$patch" >/dev/null &&
        log "The Service leads to $1"
}

is_primary() {
    has "$(ask "$1" "$PORT" ROLE)" 'master$'
}

disconnect_clients() {
    log "Disconnecting clients: $1"
    printf 'CLIENT KILL TYPE %s\n' normal pubsub | ask "$POD_IP" "$PORT" >/dev/null
}

# The order of the questions matters: a promotion that comes between them must not be undone.
review() {
    acts_as_primary=
    ! is_primary "$POD_IP" || acts_as_primary=yes
    service=$(request)
    target=$(member statefulset.kubernetes.io/pod-name)
    find_primary || primary=
    if [ -n "$service" ]; then
        # For hand-over.sh, which has no token.
        member slotwise/servers >/run/slotwise/servers
        if [ -n "$primary" ] && [ "$target" != "${primary%%.*}" ] && is_undisputed && is_primary "$primary"; then
            lead_to "${primary%%.*}" "$(member resourceVersion)" && target=${primary%%.*}
        fi
    fi

    if [ -n "$acts_as_primary" ] || [ "$target" = "$POD_NAME" ]; then
        # Twice, since nodes take a moment to learn of a move.
        disconnections=2
        [ "$target" = "$POD_NAME" ] || [ "$primary" = "$SELF" ] ||
            disconnect_clients "neither Sentinel nor the Service confirms that this is the primary"
    elif [ "$disconnections" -gt 0 ]; then
        disconnections=$((disconnections - 1))
        disconnect_clients "this is no longer the primary"
    fi
}

# watch_role LAST prints the server's last role when the connection to it ends. There is one try for
# a promotion, since by a later one another server may have been promoted.
watch_role() {
    cli "$POD_IP" "$PORT" -r -1 -i 0.2 ROLE 2>/dev/null | {
        last=$1
        while read -r line; do
            case $line in master | slave) ;; *) continue ;; esac
            [ "$last $line" != "slave master" ] || lead_to "$POD_NAME" || true
            last=$line
        done
        echo "$last"
    }
}

disconnections=0
while :; do
    review || true
    sleep 3
done &

# A pod that is being stopped hands over first, so this goes on for as long as its server does.
role='' is_stopping=''
trap 'is_stopping=yes' TERM
while :; do
    role=$(watch_role "$role")
    [ -z "$is_stopping" ] || [ -n "$(ask "$POD_IP" "$PORT" PING)" ] || exit 0
    sleep 0.2
done
