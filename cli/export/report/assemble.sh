#!/bin/sh
# Usage: assemble.sh TEMPLATE FILE...
#
# Prints TEMPLATE with the .css and .js FILEs in place of @STYLE@ and @SCRIPT@, in the order given,
# and with their hashes, by which the page's security policy admits them and nothing else.
set -eu

template=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for file; do
    cat "$file" >>"$scratch/${file##*.}"
done
if grep -Ein '</(script|style)|<!--|@DATA@' "$scratch/css" "$scratch/js" >&2; then
    echo "$0: that text would break the page; spell it another way" >&2
    exit 1
fi

digest() {
    printf sha256-
    sha256sum <"$1" | cut -d ' ' -f 1 | tr a-f A-F | basenc --base16 -d | base64
}

sed -e "s|@STYLE_HASH@|$(digest "$scratch/css")|" -e "s|@SCRIPT_HASH@|$(digest "$scratch/js")|" \
    "$template" >"$scratch/page"
while IFS= read -r line; do
    case $line in
    *@STYLE@*) printf %s "${line%@STYLE@*}" && cat "$scratch/css" && line=${line#*@STYLE@} ;;
    *@SCRIPT@*) printf %s "${line%@SCRIPT@*}" && cat "$scratch/js" && line=${line#*@SCRIPT@} ;;
    esac
    printf '%s\n' "$line"
done <"$scratch/page"
