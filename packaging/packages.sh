#!/bin/sh
# Usage: packages.sh require|install GROUP...
#        packages.sh unpack PACKAGE DIRECTORY
#
# Finds the packages of those groups in packages.txt that this host lacks. "require" names them and
# fails. "install" gets them with apt, and lets none of them start or enable a service.
# "unpack" puts one package's files in a directory, and installs nothing.
set -eu

list=$(dirname "$0")/packages.txt
policy=/usr/sbin/policy-rc.d
presets=/run/systemd/system-preset
PATH=$PATH:/usr/sbin:/sbin

is_present() {
    case $1 in
    '<'*)
        # shellcheck disable=SC2086 # Both may hold several words.
        printf '#if !__has_include(%s)\n#error\n#endif\n' "$1" |
            ${CC:-cc} ${CPPFLAGS:-} -E -x c - >/dev/null 2>&1
        ;;
    /*) [ -e "$1" ] ;;
    cc) command -v "${CC:-cc}" >/dev/null || ${CC:-cc} --version >/dev/null 2>&1 ;;
    clang) command -v "${CLANG:-clang}" >/dev/null ;;
    bpftool) command -v "${BPFTOOL:-bpftool}" >/dev/null ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing_packages() {
    while read -r group package proof; do
        case " $* " in
        *" $group "*) is_present "$proof" || echo "$package" ;;
        esac
    done <"$list" | sort -u | xargs
}

refuse() {
    echo "These Debian packages, or their equivalents, are missing: $missing" >&2
    echo "Install them with: sudo apt-get install --no-install-recommends $missing" >&2
    exit 1
}

allow_services() {
    rm -f "$presets/00-profd-packages.preset"
    if grep -qs 'packages.sh' "$policy"; then
        rm "$policy"
    fi
    if [ -e "$policy.before-profd" ] || [ -L "$policy.before-profd" ]; then
        mv "$policy.before-profd" "$policy"
    fi
}

# Maintainer scripts ask policy-rc.d before they start a service, and the presets before they
# enable one.
forbid_services() {
    allow_services # in case an earlier run was killed
    trap allow_services EXIT
    trap 'exit 1' HUP INT TERM
    if [ -e "$policy" ] || [ -L "$policy" ]; then
        mv "$policy" "$policy.before-profd"
    fi
    printf '#!/bin/sh\n# Put here by packages.sh of profd while it installs.\nexit 101\n' >"$policy"
    chmod 755 "$policy"
    mkdir -p "$presets"
    echo 'disable *' >"$presets/00-profd-packages.preset"
}

apt_get() {
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -q -y -o DPkg::Lock::Timeout=300 "$@" </dev/null
}

apt_install() {
    # shellcheck disable=SC2086 # One word a package.
    apt_get install --no-install-recommends --no-remove "$@" $missing
}

unpack() {
    mkdir -p "$2"
    cd "$2"
    rm -f ./*.deb
    apt_get download "$1" 2>/dev/null || { apt_get update && apt_get download "$1"; }
    dpkg -x ./*.deb .
    rm ./*.deb
}

action=$1
shift
if [ "$action" = unpack ]; then
    unpack "$@"
    exit
fi
missing=$(missing_packages "$@")
[ -n "$missing" ] || exit 0
if [ "$action" != install ] || [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    refuse
fi

echo "Installing $missing"
forbid_services
# The download fails if the package lists are absent or stale, and only then are they fetched.
apt_install --download-only 2>/dev/null || apt_get update
apt_install

missing=$(missing_packages "$@")
[ -z "$missing" ] || refuse
