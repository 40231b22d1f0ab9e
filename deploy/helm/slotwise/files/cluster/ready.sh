#!/bin/sh
# The readiness probe. To the server, a new node that has no place in the cluster yet is ready.
set -eu
[ -e /run/slotwise/joined ] || { echo "joining" && exit 1; }
case $POD_IP in *:*) address="[$POD_IP]" ;; *) address=$POD_IP ;; esac
exec curl --silent --fail-with-body --noproxy '*' "http://$address:$METRICS_PORT/readyz"
