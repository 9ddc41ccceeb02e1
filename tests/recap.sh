#!/usr/bin/env bash
# Usage: recap.sh LOG COMMAND...
# Runs the checks and keeps their output in LOG. Jobs go on after one has failed, which buries it,
# so what failed is said again at the end.
set -uo pipefail

log=$1
shift
"$@" 2>&1 | tee "$log" && exit

echo
echo "These failed; all of the output is in $log:"
# Of pytest: each test's name, place and first words. Of cmocka, the sanitizers and make: a line.
awk '
    /^_+ .* _+$/ { gsub(/^_+ | _+$/, ""); name = $0; place = ""; said = 0 }
    name && /^[^ ]+\.py:[0-9]+: in (test_|<module>)/ { place = $1 " " }
    name && /^E +[^ ]/ { if (!said++) print place name; if (said <= 2) print }
    /^=+ .* in [0-9.]+s.* =+$/ { name = "" }
    /^SKIPPED |^\[  FAILED  \] [a-z]|^SUMMARY: |: (runtime )?error: / { print }
    /^make.*\*\*\* \[/ { sub(/^[^*]*\*\*\* /, ""); print }
' "$log" | uniq | cut -c 1-200
exit 1
