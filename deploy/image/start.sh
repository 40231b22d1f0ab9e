#!/bin/bash
# What the image's programs share: leaving root, and reading enough of the server's arguments to
# choose defaults and to refuse a volume that would lose the data.

say() {
    echo "slotwise: $*" >&2
}

# leave_root ARGUMENT... runs the calling program again as the owner of /data, if it runs as root.
# So a volume from Redis's image stays Redis's. One that is root's goes to the image's user.
leave_root() {
    [ "$EUID" = 0 ] || return 0
    local owner become
    owner=$(stat -c %u:%g /data)
    [ "${owner%:*}" != 0 ] || owner=10001:10001
    become=(setpriv --reuid "${owner%:*}" --regid "${owner#*:}" --clear-groups --no-new-privs)
    if ! "${become[@]}" true 2>/dev/null; then
        say "staying root, since the container may not change its user"
        return
    fi
    # Only the server's own files change hands, since the folder may be anything of the host's.
    find /data -xdev -maxdepth 2 -regextype posix-extended \
        -regex '/data(/[^/]*\.(rdb|aof)|/nodes\.conf|/appendonlydir(/[^/]*)?)?' ! -user "${owner%:*}" \
        -execdir chown --no-dereference "$owner" {} + || say "could not give /data to user $owner"
    exec "${become[@]}" "$0" "$@"
}

keep_new_files_private() {
    [ "$(umask)" != 0022 ] || umask 0077
}

# Prints the directives on standard input as "name value", in lower case and without quotes, and
# those of included files in their place. An include that cannot be followed stays as it is.
# Files that include each other end the list, and the server reports them.
list_directives() {
    local depth=${1:-0} name value path
    LC_ALL=C sed -E "1s/^\xef\xbb\xbf//; s/[\"'\r]//g; /^\s*(#|$)/d" | while read -r name value || [ -n "$name" ]; do
        if [[ ${name,,} != include || $value != /* ]]; then
            echo "${name,,} ${value,,}"
            continue
        fi
        [ "$depth" -lt 16 ] || exit
        compgen -G "$value" | while read -r path; do
            [ ! -r "$path" ] || list_directives $((depth + 1)) <"$path" || exit
        done || exit
    done
}

# read_arguments [FILE] [OPTION...] sets the variables that the functions below use.
read_arguments() {
    file=() defaults=() options=() input=
    if [ "${1:-}" = - ]; then
        set -- "${@:2}" -
    fi
    if [[ $# -gt 0 && $1 != -* ]]; then
        file=("$1")
        shift
    fi
    options=("$@")
    if [ "${*: -1}" = - ]; then
        input=$(cat)
        set -- "${@:1:$#-1}"
    fi
    directives=$(
        [[ ! -f ${file[0]:-} || ! -r ${file[0]} ]] || list_directives <"${file[0]}"
        printf '%s\n' "$input" | list_directives
        for option; do
            if [[ $option = --* ]]; then printf '\n%s' "${option#--}"; else printf ' %s' "$option"; fi
        done | list_directives
    ) || true
}

# has_directive PATTERN: whether a directive's name matches this regular expression.
has_directive() {
    printf '%s\n' "$directives" | grep -aEq "^($1) "
}

# last_value NAME DEFAULT
last_value() {
    printf '%s %s\n%s\n' "$1" "$2" "$directives" | sed -n "s/^$1 //p" | tail -n1
}

# Whether every directive could be read. Reading a pipe would take its text from the server.
is_known() {
    ! has_directive include && [[ ! -e ${file[0]:-} || -f ${file[0]} ]]
}

may_have_password() {
    [ -n "${SLOTWISE_REQUIREPASS:-}$(last_value requirepass '')" ] || has_directive 'requirepass-file|user|aclfile'
}

is_start() {
    ! has_directive 'check|help|version' && [[ " ${options[*]} " != *\ -[hv]\ * ]]
}

# Prints what the server needs in /data and this user may not use.
forbidden_path() {
    local log=
    [ "$(last_value appendonly no)" != yes ] || log=/data/appendonlydir
    if [[ ! -w /data && -n $log$(last_value save default) ]]; then
        echo /data
    elif has_directive 'dbfilename|appenddirname'; then
        return
    elif [[ -e $log ]]; then
        [[ -w $log ]] || echo "$log"
    elif [[ -e /data/dump.rdb && ! -r /data/dump.rdb ]]; then
        echo /data/dump.rdb
    fi
}

# The server would take writes and find out only at its first save, or fail without naming the cause.
refuse_a_volume_of_another_user() {
    is_start && is_known && [[ $PWD = /data && $(last_value dir .) =~ ^(\.|/data)/?$ ]] || return 0
    local path owner user
    path=$(forbidden_path)
    [ -n "$path" ] || return 0
    owner=$(stat -c %u:%g "$path")
    if [ "${owner%:*}" = "$EUID" ]; then
        say "$path is read-only, so the server could not save. To keep nothing, add --save \"\" --appendonly no."
        exit 1
    fi
    [ "${owner%:*}" = 0 ] && user=root || user=\"$owner\"
    say "user $EUID may not use $path, which belongs to $owner and has mode $(stat -c %a "$path")." \
        "Start the container as that user (user: $user in Compose), with a volume that is not read-only."
    exit 1
}

start_server() {
    refuse_a_volume_of_another_user
    is_start || defaults=()
    local server=(slotwise "${file[@]}" "${defaults[@]}" "${options[@]}")
    [ "${options[*]: -1}" != - ] || exec "${server[@]}" <<<"$input"
    exec "${server[@]}"
}
