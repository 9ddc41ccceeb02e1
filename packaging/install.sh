#!/bin/sh
# Usage: install.sh install|uninstall DESTDIR PREFIX SOURCE:CONFIG MODE:SOURCE:DESTINATION...
#
# Copies or removes the files that install.mk lists. CONFIG is the administrator's: it is never
# overwritten, and is removed only if it is still as it was installed.
set -eu
umask 022

action=$1 root=$2 prefix=$3 default_config=${4%%:*} config=$2${4#*:}
shift 4

# Removes the directory and its parents while they are empty. A running system expects its own to
# be there, so under /usr and /etc only those that bear our name go.
prune() {
    directory=$1
    while [ "$directory" != "$root" ]; do
        if [ -z "$root" ]; then
            case $directory in
            /usr/*profd* | /etc/profd*) ;;
            /usr/* | /etc | "$prefix") break ;;
            esac
        fi
        [ ! -d "$directory" ] || rmdir "$directory" 2>/dev/null || break
        directory=${directory%/*}
    done
}

install_all() {
    for entry; do
        source=${entry#*:}
        install -D -m "${entry%%:*}" "${source%%:*}" "$root${source#*:}"
    done
    mkdir -p "$config.d"
    if [ -e "$config" ] || [ -L "$config" ]; then
        echo "Kept the existing $config"
    else
        install -m 644 "$default_config" "$config"
    fi
    echo "Installed under $root$prefix"
    if [ -z "$root" ] && { [ "$prefix" = /usr ] || [ "$prefix" = /usr/local ]; }; then
        echo "To run the service: systemd-sysusers && systemctl daemon-reload &&" \
            "systemctl enable --now profd"
    fi
}

uninstall_all() {
    for entry; do
        file=$root${entry#*:*:}
        rm -f "$file"
        case $file in
        *.py) rm -rf "${file%/*}/__pycache__" ;;
        esac
        prune "${file%/*}"
    done
    if cmp -s "$default_config" "$config"; then
        rm "$config"
    elif [ -e "$config" ]; then
        echo "Kept $config, which was changed"
    fi
    prune "$config.d"
}

"${action}_all" "$@"
