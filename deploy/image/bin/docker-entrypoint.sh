#!/bin/bash
# The image's entry point. Its first argument is a directive, a configuration file or a program.
set -eu

case ${1:--} in
-*)
    # shellcheck source=../start.sh
    . /usr/local/lib/slotwise/start.sh
    leave_root "$@"
    read_arguments /etc/slotwise/slotwise.conf "$@"
    if is_start && is_known && ! may_have_password && [ "$(last_value protected-mode yes)" = yes ]; then
        say "clients outside this container are turned away until there is a password: set SLOTWISE_REQUIREPASS." \
            "To let them in without one, as Redis's image does, start the command with redis-server (command: redis-server in Compose)."
    fi
    start_server
    ;;
*.conf) exec redis-server "$@" ;;
*) exec "$@" ;;
esac
