# shellcheck shell=bash
# The stages that all tasks share. Before it calls set_up, a stage script sets:
#   task                  asr or tts
#   config, config_args   the training YAML, and the arguments that override it
#   tag, exp, stats_dir   empty for ESPnet's names, or the user's own
#   model                 the checkpoint to decode with
#   streams               the model's inputs, in the order that ESPnet's recipes use
# shellcheck disable=SC2154

declare -A data_file=([speech]=wav.scp [text]=text)
declare -A data_type=([speech]=sound [text]=text)

# set_up TOKENS: derive all paths. TOKENS names the token set, such as "char".
set_up() {
    # shellcheck source=../path.sh
    . ./path.sh
    # shellcheck source=../cmd.sh
    . ./cmd.sh
    export python

    feats=${dumpdir}/raw
    token_list=${datadir}/token_list/$1/tokens.txt
    : "${tag:=$(basename "${config:-train}" .yaml)_raw_$1$(name_part "${config_args}")}"
    : "${exp:=${expdir}/${task}_${tag}}"
    : "${stats_dir:=${expdir}/${task}_stats_raw_$1}"
    report=${stats_dir}/batching_${tag//\//_}
    decode_dir=${exp}/$(basename "${inference_config:-inference}" .yaml)
    decode_dir+=$(name_part "${inference_args}_${model%.pth}")

    split_words test_names "${test_sets}"
    split_words train_runner "${train_cmd}"
    split_words decode_runner "${decode_cmd}"
    split_words data_options "${local_data_opts}"
    split_words trainer_wrapper "${train_with}"
    split_words train_options "${config_args}"
    split_words decode_options "${inference_args}"
    train_options=(${config:+--config "${config}"} "${train_options[@]}")
    decode_options+=(${inference_config:+--config "${inference_config}"})

    local word
    for word in "${datadir}" "${dumpdir}" "${stats_dir}" "${decode_dir}" "${python}" \
        "${test_sets}" "${train_set}" "${valid_set}" "${model}" \
        "${train_options[@]}" "${decode_options[@]}"; do
        [[ ${word} != *JOB* ]] ||
            die "'${word}' holds the word JOB, which stands for a job's number; rename it"
    done
    trap 'report_failure $?' EXIT
}

say() {
    echo "$(date '+%F %T') $*"
}

# begin NUMBER TITLE: true if that stage is to run.
begin() {
    [ "${stage}" -le "$1" ] && [ "$1" -le "${stop_stage}" ] || return 1
    current_stage=$1
    say "Stage $1: $2"
}

report_failure() {
    if [ "$1" -ne 0 ] && [ -n "${current_stage:-}" ]; then
        echo "$0: stage ${current_stage} failed. Once the cause is gone," \
            "go on with --stage ${current_stage}." >&2
    fi
}

# needs FILE...: stop unless the earlier stages have made them.
needs() {
    local file
    for file in "$@"; do
        [ -e "${file}" ] || die "${file} is missing; run the stages before this one"
    done
}

# logged NAME COMMAND...
logged() {
    "${train_runner[@]}" "${expdir}/log/$1.log" "${@:2}"
}

# count_jobs MOST FILE...: no job may be left without a line of each file.
count_jobs() {
    local file count=$1 lines
    for file in "${@:2}"; do
        lines=$(wc -l <"${file}")
        count=$((lines < count ? lines : count))
    done
    echo "${count}"
}

# split_keys FILE COUNT PREFIX: write consecutive parts to PREFIX.1.scp and so on.
split_keys() {
    mkdir -p "$(dirname "$3")"
    prefix=$3 awk -v parts="$2" -v lines="$(wc -l <"$1")" \
        '{ print >(ENVIRON["prefix"] "." (1 + int((NR - 1) * parts / lines)) ".scp") }' <"$1"
}

# stats_option: the value that points a normaliser at the statistics. It is read as YAML.
stats_option() {
    echo "stats_file='${stats_dir//\'/\'\'}/train/feats_stats.npz'"
}

# shape_file MODE STREAM
shape_file() {
    local suffix=
    [ "$2" != text ] || suffix=.${token_type}
    echo "${stats_dir}/$1/$2_shape${suffix}"
}

prepare_data() {
    logged data local/data.sh "${data_options[@]}" "${datadir}"
}

format_audio() {
    local name
    for name in $(printf '%s\n' "${train_set}" "${valid_set}" "${test_names[@]}" | sort -u); do
        needs "${datadir}/${name}/wav.scp"
        local target=${feats}/${name}
        [[ ${name} != "${train_set}" && ${name} != "${valid_set}" ]] ||
            target=${feats}/org/${name}
        logged "format_${name}" "${python}" -m recipe_tools.format_audio --nj "${nj}" \
            --fs "${fs}" --audio_format "${audio_format}" "${datadir}/${name}" "${target}"
    done
}

filter_data() {
    local name
    for name in "${train_set}" "${valid_set}"; do
        needs "${feats}/org/${name}/wav.scp"
        logged "filter_${name}" "${python}" -m recipe_tools.filter_data --fs "${fs}" \
            --shortest "${min_wav_duration}" --longest "${max_wav_duration}" \
            "${feats}/org/${name}" "${feats}/${name}"
        say "$(tail -n 1 "${expdir}/log/filter_${name}.log")"
    done
}

# make_token_list TOKENISER_OPTION...
make_token_list() {
    needs "${feats}/${train_set}/text"
    logged token_list "${python}" -m espnet2.bin.tokenize_text --field 2- "$@" \
        --input "${feats}/${train_set}/text" --output "${token_list}" \
        --write_vocabulary true \
        --add_symbol '<blank>:0' --add_symbol '<unk>:1' --add_symbol '<sos/eos>:-1'
}

# set_data_options: what both the statistics and the training read.
set_data_options() {
    local mode stream set_name
    needs "${token_list}"
    common=(--use_preprocessor true --token_list "${token_list}")
    for mode in train valid; do
        set_name=${mode}_set
        for stream in "${streams[@]}"; do
            local file=${feats}/${!set_name}/${data_file[${stream}]}
            needs "${file}"
            common+=("--${mode}_data_path_and_name_and_type"
                "${file},${stream},${data_type[${stream}]}")
        done
    done
}

# collect_stats TASK_OPTION...
collect_stats() {
    local logdir=${stats_dir}/logdir jobs job mode parts=()
    set_data_options
    jobs=$(count_jobs "${nj}" "${feats}/${train_set}/wav.scp" "${feats}/${valid_set}/wav.scp")
    split_keys "${feats}/${train_set}/wav.scp" "${jobs}" "${logdir}/train"
    split_keys "${feats}/${valid_set}/wav.scp" "${jobs}" "${logdir}/valid"
    "${train_runner[@]}" "JOB=1:${jobs}" "${logdir}/stats.JOB.log" \
        "${python}" -m "espnet2.bin.${task}_train" --collect_stats true \
        "${common[@]}" "$@" --output_dir "${logdir}/stats.JOB" \
        --train_shape_file "${logdir}/train.JOB.scp" \
        --valid_shape_file "${logdir}/valid.JOB.scp" "${train_options[@]}"

    for job in $(seq "${jobs}"); do
        parts+=(--input_dir "${logdir}/stats.${job}")
    done
    logged aggregate_stats "${python}" -m espnet2.bin.aggregate_stats_dirs \
        "${parts[@]}" --output_dir "${stats_dir}"
    # ESPnet prices a token at the size of the vocabulary.
    for mode in train valid; do
        sed "s/\$/,$(wc -l <"${token_list}")/" "${stats_dir}/${mode}/text_shape" \
            >"$(shape_file "${mode}" text)"
    done
    # Unlike the user's YAML, the job's own holds the arguments that override it.
    make_report "${logdir}/stats.1/config.yaml"
}

# make_report CONFIG
make_report() {
    local stream shapes=() status=0
    "${write_report}" || return 0
    for stream in "${streams[@]}"; do
        shapes+=("$(shape_file train "${stream}")")
    done
    "${python}" -m espnet_batching.report report "${shapes[@]}" --config "$1" \
        --world_size $((ngpu > 1 ? ngpu : 1)) \
        --html "${report}.html" >"${report}.txt" 2>"${report}.log" || status=$?
    [ "${status}" -eq 0 ] || rm -f "${report}.txt" "${report}.html"
    # Status 2 is a config with no plan to show, such as a stream's. It may still train.
    case ${status} in
    0) say "Batching report: ${report}.txt and .html" ;;
    2) say "No batching report: $(sed -n 's/^espnet-batching: error: //p' "${report}.log")" ;;
    *) die "the batching report failed; see ${report}.log" ;;
    esac
}

show_report() {
    [ ! -e "${report}.txt" ] || printf '\n%s\n' "$(cat "${report}.txt")"
}

# train TASK_OPTION...
train() {
    local mode stream file shapes=()
    set_data_options
    for mode in train valid; do
        for stream in "${streams[@]}"; do
            file=$(shape_file "${mode}" "${stream}")
            needs "${file}"
            shapes+=("--${mode}_shape_file" "${file}")
        done
    done
    mkdir -p "${exp}"
    say "Log: ${exp}/train.log"
    if ! "${python}" -m espnet2.bin.launch --cmd "${cuda_cmd}" --log "${exp}/train.log" \
        --ngpu "${ngpu}" --multiprocessing_distributed true -- \
        "${python}" -m "${trainer_wrapper[@]}" "espnet2.bin.${task}_train" \
        "${common[@]}" "${shapes[@]}" "$@" --resume true --output_dir "${exp}" \
        "${train_options[@]}" 2>"${exp}/launch.log"; then
        tail -n 12 "${exp}/launch.log" >&2
        die "the training failed; see ${exp}/train.log"
    fi
    # This config may be newer than the statistics, or have a plan only now (max_memory).
    [ "${report}.txt" -nt "${config}" ] || make_report "${exp}/config.yaml"
}

# decode SET STREAM TASK_OPTION...: leaves each job's files in ${outputs[@]}.
decode() {
    local input=${feats}/$1/${data_file[$2]} logdir=${decode_dir}/$1/logdir jobs job
    needs "${input}" "${exp}/${model}"
    rm -rf "${decode_dir:?}/$1"
    jobs=$(count_jobs "${inference_nj}" "${input}")
    split_keys "${input}" "${jobs}" "${logdir}/keys"
    "${decode_runner[@]}" "JOB=1:${jobs}" "${logdir}/${task}_inference.JOB.log" \
        "${python}" -m "espnet2.bin.${task}_inference" --ngpu 0 "${@:3}" \
        --data_path_and_name_and_type "${input},$2,${data_type[$2]}" \
        --key_file "${logdir}/keys.JOB.scp" --output_dir "${logdir}/output.JOB" \
        "${decode_options[@]}"
    outputs=()
    for job in $(seq "${jobs}"); do
        outputs+=("${logdir}/output.${job}")
    done
}

# pack TASK_OPTION...
pack() {
    local archive=${exp}/${exp##*/}_${model%.pth}.zip
    needs "${exp}/${model}"
    logged pack "${python}" -m espnet2.bin.pack "${task}" "$@" --outpath "${archive}" \
        --option "${stats_dir}/train/feats_stats.npz"
    say "Packed: ${archive}"
}
