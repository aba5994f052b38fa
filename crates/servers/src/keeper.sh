# shellcheck shell=sh
# keeper SIGNAL PROGRAM [ARGUMENT...]
# Runs the program and prints its process id. When standard input closes, which happens however
# our parent ends, sends the program SIGNAL, and kills it if it is still running 30 seconds later.
signal=$1
shift

# Descriptor 3 is the working directory, for a program that may not enter its parents.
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
