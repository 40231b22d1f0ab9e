#!/bin/sh
# Runs before a pod's server. A mistake in the ACL users or a function library stops a rollout here,
# at its first pod, and not once that pod has become the primary.
set -eu
. "$(dirname "$0")/data.sh"

if [ -n "${ACL_FILE:-}" ]; then
    if as_plain_text "$ACL_FILE" | grep -Eq '^[[:space:]]*user[[:space:]]+default([[:space:]]|$)'; then
        fail "auth.acl declares the user default, with which the pods log in to each other. Remove that line"
    fi
    slotwise --check "$ACL_FILE" /etc/slotwise/slotwise.conf
fi

if [ -d "$LIBRARIES" ]; then
    start_scratch_server </dev/null
    for file in "$LIBRARIES"/*; do
        # Without REPLACE, two files that name one library are refused.
        reply=$(as_plain_text "$file" | scratch -e -x FUNCTION LOAD 2>&1) ||
            fail "The function library ${file##*/} does not load: $reply"
    done
    stop_scratch_server
fi

[ -z "${RESTORE_FROM:-}" ] || sh "$(dirname "$0")/restore.sh"
