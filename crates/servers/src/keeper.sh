# shellcheck shell=sh
# keeper SIGNAL PROGRAM [ARGUMENT...]
# Runs the program until standard input closes, which happens however its owner ends.
signal=$1
shift

# Descriptor 3 leads into the working directory, whoever may enter its parents.
exec 3<. 4<&0
"$@" </dev/null >&2 4<&- &
program=$!
echo "$program"

{
    read -r _ <&4
    kill -s "$signal" "$program"
    kill -s CONT "$program"
    trap 'kill -s KILL $!; wait; exit' TERM
    sleep 30 &
    wait
    kill -s KILL "$program"
} >/dev/null 2>&1 &
watcher=$!

wait "$program"
status=$?
kill "$watcher" 2>/dev/null
wait
exit "$status"
