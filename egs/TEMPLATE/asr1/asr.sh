#!/usr/bin/env bash
# Speech recognition, from a corpus to error rates. egs/README.md lists the stages.
set -euo pipefail
# shellcheck source=../utils/options.sh
. ../../TEMPLATE/utils/options.sh
# shellcheck source=../utils/stages.sh
. ../../TEMPLATE/utils/stages.sh

token_type=char                        # Tokens: char or word.
feats_normalize=global_mvn             # Normalisation: global_mvn or utterance_mvn.
asr_config=                            # YAML file for training.
asr_args=                              # Arguments that override it.
asr_tag=                               # Name of the run; by default, made of those two.
asr_exp=                               # Folder of the run, instead of exp/asr_<tag>.
asr_stats_dir=                         # Folder for the statistics.
inference_asr_model=valid.loss.ave.pth # Checkpoint to decode with.

parse_options "$@"
require 'char|word' "char or word" token_type
require 'global_mvn|utterance_mvn' "global_mvn or utterance_mvn" feats_normalize
require_files asr_config inference_config

task=asr streams=(speech text) config=${asr_config} config_args=${asr_args}
tag=${asr_tag} exp=${asr_exp} stats_dir=${asr_stats_dir} model=${inference_asr_model}
set_up "${token_type}"

features=(--token_type "${token_type}" --frontend_conf "fs=${fs}")
trained=(--asr_train_config "${exp}/config.yaml" --asr_model_file "${exp}/${model}")

if begin 1 "prepare the data"; then prepare_data; fi

if begin 3 "format the audio"; then format_audio; fi

if begin 4 "remove long and short utterances"; then filter_data; fi

if begin 5 "make the token list"; then make_token_list --token_type "${token_type}"; fi

if begin 10 "collect statistics"; then collect_stats "${features[@]}"; fi

if begin 11 "train"; then
    features+=(--normalize "${feats_normalize}")
    [ "${feats_normalize}" != global_mvn ] || features+=(--normalize_conf "$(stats_option)")
    train "${features[@]}" --fold_length 80000 --fold_length 150
fi

if begin 12 "decode"; then
    for name in "${test_names[@]}"; do
        decode "${name}" speech "${trained[@]}"
        for file in text token token_int score; do
            sort "${outputs[@]/%//1best_recog/${file}}" >"${decode_dir}/${name}/${file}"
        done
    done
fi

if begin 13 "score"; then
    for name in "${test_names[@]}"; do
        needs "${decode_dir}/${name}/text"
    done
    "${decode_runner[@]}" "${decode_dir}/score.log" "${python}" -m recipe_tools.score \
        "${feats}" "${decode_dir}" "${test_names[@]}"
    show_report
    printf '\n%s\n' "$(cat "${exp}/RESULTS.md")"
fi

if begin 14 "pack the model"; then pack "${trained[@]}"; fi
