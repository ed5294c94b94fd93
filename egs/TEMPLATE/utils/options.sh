# shellcheck shell=bash
# The command line of a stage script. An option is a line `name=default # help`,
# in this file or in the script that sources it.
# shellcheck disable=SC2034

stage=1              # First stage to run.
stop_stage=100       # Last stage to run.
ngpu=0               # GPUs to train on; 0 trains on the CPU.
nj=1                 # Parallel jobs for formatting and statistics.
inference_nj=1       # Parallel jobs for decoding.
python=python3       # Interpreter that has ESPnet.
datadir=data         # Folder for the data sets and the token list.
dumpdir=dump         # Folder for the formatted audio.
expdir=exp           # Folder for statistics, models, results and logs.
train_set=train      # Name of the training set.
valid_set=dev        # Name of the validation set.
test_sets="test"     # Names of the sets to decode, separated by spaces.
local_data_opts=     # Arguments for local/data.sh.
fs=16000             # Sampling rate, in Hz.
audio_format=flac    # Format of the dumped audio: flac or wav.
min_wav_duration=0.1 # Shortest utterance to train or validate on, in seconds.
max_wav_duration=20  # Longest utterance to train or validate on, in seconds.
inference_config=    # YAML file for decoding.
inference_args=      # Arguments that override it.
write_report=true    # Write the batching report beside the statistics.
train_with=          # Python module, and its arguments, that runs the trainer.

die() {
    echo "$0: $*" >&2
    exit 1
}

# With the values so far, which are run.sh's where it gives any.
list_options() {
    local line name
    while read -r line; do
        name=${line%%=*}
        printf '  --%s %s\n        %s\n' "${name}" "${!name}" "${line#* # }"
    done < <(grep -hE '^[a-z0-9_]+=.* # ' "${BASH_SOURCE[0]}" "$0")
}

parse_options() {
    local option_name option_value
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help)
            printf 'Usage: ./run.sh [OPTION VALUE]...\n\n%s\n\nStages:\n' "$(list_options)"
            sed -nE 's/^if begin ([0-9]+) "([^"]*)".*/  \1\t\2/p' "$0"
            exit
            ;;
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
        esac
        option_name=${1#--}
        option_name=${option_name//-/_}
        [[ $1 = --* && $'\n'$(list_options) = *$'\n'"  --${option_name} "* ]] ||
            die "unknown option '$1'; --help lists the options"
        [ $# -ge 2 ] || die "$1 needs a value"
        option_value=$2
        printf -v "${option_name}" %s "${option_value}"
        shift 2
    done

    require '0|[1-9][0-9]*' "a whole number" stage stop_stage ngpu
    require '[1-9][0-9]*' "a whole number above 0" nj inference_nj fs
    require '[0-9]*\.?[0-9]+' "a number of seconds" min_wav_duration max_wav_duration
    require 'true|false' "true or false" write_report
    require 'flac|wav' "flac or wav" audio_format
    require '[[:alnum:]_.-]+' "a plain name" train_set valid_set
    require '[[:alnum:]_. -]+' "plain names" test_sets
    require '[^,]+' "a path without a comma, at which ESPnet would split it" dumpdir
    [ "${stage}" -le "${stop_stage}" ] ||
        die "--stage ${stage} is after --stop_stage ${stop_stage}"
}

# require REGEX DESCRIPTION OPTION...
require() {
    local name
    for name in "${@:3}"; do
        [[ ${!name} =~ ^($1)$ ]] || die "--${name} must be $2, not '${!name}'"
    done
}

# require_files OPTION...: each is empty or names a file.
require_files() {
    local name
    for name in "$@"; do
        [[ -z ${!name} || -f ${!name} ]] || die "--${name}: no such file: ${!name}"
    done
}

# split_words ARRAY TEXT: split at spaces, honouring quotes and expanding nothing.
split_words() {
    mapfile -d '' "$1" < <(xargs -r printf '%s\0' <<<"$2")
    wait $! || die "unmatched quote in: $2"
}

# name_part TEXT: TEXT as the next part of a folder's name.
name_part() {
    sed -E 's/--/_/g; s/[ =]//g; s/[^[:alnum:]_.-]/_/g' <<<"$1"
}
