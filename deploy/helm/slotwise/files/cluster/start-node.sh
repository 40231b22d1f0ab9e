#!/bin/sh
# Starts a node of a cluster, and beside it tend-node.sh, which gives the node its place.
set -eu
. "$(dirname "$0")/views.sh"

nodes=/data/nodes.conf
rm -f /run/slotwise/joined

# Whether a running replica has followed this shard's primary, and can therefore be elected.
has_successor() {
    infos=$(for host in $(pods_of "$SHARD" | grep -Fxv "$SELF"); do ask "$host" "$PORT" INFO replication; done)
    # The link of a replica whose primary's machine has vanished stays up for a while.
    has "$infos" 'master_link_down_since_seconds:[0-9]' ||
        { has "$infos" master_link_status:up && ! has "$infos" role:master; }
}

if [ -e "$nodes" ] && [ -z "$(find /data -name lost+found -prune -o -type f ! -name '*nodes.conf*' -print)" ]; then
    # Under its old ID it would still own its slots, and its replicas would copy the loss.
    log "This pod has no data, and starts as a new node"
    rm "$nodes"
fi

if [ -e "$nodes" ]; then
    # A snapshot lacks the latest writes.
    if grep -q ' myself,master.* connected [0-9]' "$nodes" &&
        ! grep -Eiq '^appendonly "?yes' /etc/slotwise/slotwise.conf; then
        read_size
        deadline=$(($(now) + PRIMARY_WAIT))
        while [ "$(now)" -lt "$deadline" ] && has_successor; do
            waiting "a replica has newer data, and can take over"
            sleep 1
        done
    fi
    # The stored addresses may be other pods' by now, and a replica copies whatever answers at its
    # primary's. tend-node.sh finds the present ones.
    sed -E 's/^([0-9a-f]{40}) [^ ,]*:([0-9]+@)/\1 :\2/' "$nodes" >"$nodes.new"
    sync "$nodes.new"
    mv "$nodes.new" "$nodes"
fi

config=/run/slotwise/slotwise.conf
{
    cat /etc/slotwise/slotwise.conf
    with_password masterauth
    echo "cluster-announce-ip $POD_IP"
    echo "cluster-announce-hostname $SELF"
    # Likewise a running replica may take this pod for its primary. So no full sync begins until
    # tend-node.sh has ruled that out.
    printf 'repl-diskless-sync%s\n' ' yes' '-delay 2000000000' '-max-replicas 0'
} >"$config"

sh "$(dirname "$0")/tend-node.sh" &
exec slotwise "$config" "$@"
