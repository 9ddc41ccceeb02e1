#!/bin/bash
# The guest's end of the serial line. It runs each command that it reads, and answers with the exit
# status, the output and the errors. Every message ends in a NUL.
stty raw -echo clocal
printf 'ready\0'
# From a terminal, `read` would change its modes.
cat | while IFS= read -r -d '' command; do
    (eval "$command") </dev/null >/run/shell.out 2>/run/shell.err
    printf '%d\0%s\0%s\0' $? "$(</run/shell.out)" "$(</run/shell.err)"
done
