#!/usr/bin/env bash
# Usage: run_local.sh [--gpu N] [JOB=1:N] LOG COMMAND...
#
# Runs COMMAND on this machine, with its output in LOG. With JOB=1:N it runs N copies
# at once, and the word JOB in LOG and COMMAND stands for the number of the copy.
set -euo pipefail

# ESPnet's launcher always asks for GPUs; only a scheduler has any to hand out.
[ "$1" != --gpu ] || shift 2

run_one() {
    local log=$1 status=0
    shift
    mkdir -p "$(dirname "${log}")"
    echo "# ${*@Q}" >"${log}"
    "$@" >>"${log}" 2>&1 || status=$?
    if [ "${status}" -ne 0 ]; then
        printf '%s\n' "$(tail -n 12 "${log}")" "Exit status ${status}; see ${log}" >&2
    fi
    return "${status}"
}

if [[ $1 != JOB=1:* ]]; then
    run_one "$@"
    exit
fi

count=${1#JOB=1:}
shift
# Background jobs ignore Ctrl-C, so each gets a process group that is ended from here.
set -m
pids=()
trap 'kill -- "${pids[@]/#/-}" 2>/dev/null; exit 130' INT TERM HUP
for ((job = 1; job <= count; job++)); do
    run_one "${@//JOB/${job}}" </dev/null &
    pids+=($!)
done
set +m

status=0
for pid in "${pids[@]}"; do
    wait "${pid}" || status=$?
done
exit "${status}"
