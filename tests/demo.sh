#!/bin/sh
# Usage: demo.sh BUILD
#
# Records a fresh compile of profd itself. `make demo` runs this in a new PID namespace, so the
# private daemon that `record` starts sees nothing else on the host.
set -eu

profctl=$1/profctl
out=$1/demo
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PROFD_SOCKET="$scratch/no-daemon"
unset MAKEFLAGS MAKELEVEL MFLAGS

heading() {
    printf '\n== %s\n' "$1"
}

rm -rf "$out"
mkdir -p "$out" "$scratch/obj"
touch "$scratch/obj/packages-found" # keeps that check's hundred processes out of the tree

heading "profctl record -- make"
"$profctl" record -q --user root -o "$out/build.profd" -o "$out/callgrind.out" -o "$out/trace.json" \
    -- make -s -j2 BUILD="$scratch" "$scratch/profd-worker"

heading "profctl ps --tree"
"$profctl" ps --no-pager -i "$out/build.profd" --tree | cut -c "1-${COLUMNS:-140}"

heading "profctl top"
"$profctl" top --no-pager -i "$out/build.profd" -n 15

heading "Files to open"
cat <<END
$out/callgrind.out   kcachegrind $out/callgrind.out
$out/trace.json      load it in ui.perfetto.dev, or in the Performance panel of Chrome
$out/build.profd     $profctl top -i $out/build.profd --by comm
END
