#!/bin/sh
# Usage: python-directory.sh PREFIX
#
# Prints where the system's Python looks for modules under PREFIX. If it looks nowhere there, or
# there is no Python, prints a directory that is fit for $PYTHONPATH.

/usr/bin/python3 -I -c '
import site, sys
print(next(path for path in site.getsitepackages() if path.startswith(sys.argv[1] + "/lib/")))
' "$1" 2>/dev/null || echo "$1/lib/python3/dist-packages"
