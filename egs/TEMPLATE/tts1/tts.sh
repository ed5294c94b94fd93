#!/usr/bin/env bash
# Speech synthesis, from a corpus to audio. egs/README.md lists the stages.
set -euo pipefail
# shellcheck source=../utils/options.sh
. ../../TEMPLATE/utils/options.sh
# shellcheck source=../utils/stages.sh
. ../../TEMPLATE/utils/stages.sh

token_type=char                    # Tokens: char or word.
n_fft=1024                         # Samples in a frame.
n_shift=256                        # Samples from one frame to the next.
n_mels=80                          # Mel bands.
fmin=80                            # Lowest frequency of the bands, in Hz.
fmax=7600                          # Highest frequency of the bands, in Hz.
train_config=                      # YAML file for training.
train_args=                        # Arguments that override it.
tag=                               # Name of the run; by default, made of those two.
tts_exp=                           # Folder of the run, instead of exp/tts_<tag>.
tts_stats_dir=                     # Folder for the statistics.
inference_model=valid.loss.ave.pth # Checkpoint to synthesise with.

parse_options "$@"
require 'char|word' "char or word" token_type
require '[0-9]+' "a whole number" n_fft n_shift n_mels fmin fmax
require_files train_config inference_config

task=tts streams=(text speech) config=${train_config} config_args=${train_args}
exp=${tts_exp} stats_dir=${tts_stats_dir} model=${inference_model}
set_up "${token_type}"

features=(--token_type "${token_type}" --feats_extract fbank)
for setting in "fs=${fs}" "n_fft=${n_fft}" "hop_length=${n_shift}" "n_mels=${n_mels}" \
    "fmin=${fmin}" "fmax=${fmax}"; do
    features+=(--feats_extract_conf "${setting}")
done
trained=(--train_config "${exp}/config.yaml" --model_file "${exp}/${model}")

if begin 1 "prepare the data"; then prepare_data; fi

if begin 2 "format the audio"; then format_audio; fi

if begin 4 "remove long and short utterances"; then filter_data; fi

if begin 5 "make the token list"; then make_token_list --token_type "${token_type}"; fi

if begin 6 "collect statistics"; then collect_stats "${features[@]}" --normalize none; fi

if begin 7 "train"; then
    train "${features[@]}" --normalize global_mvn --normalize_conf "$(stats_option)" \
        --fold_length 150 --fold_length $((800 * n_shift))
fi

if begin 8 "synthesise"; then
    for name in "${test_names[@]}"; do
        decode "${name}" text "${trained[@]}"
        audio=${decode_dir}/${name}/wav
        mkdir "${audio}"
        for output in "${outputs[@]}"; do
            find "${output}/wav" -name '*.wav' -exec mv -t "${audio}" {} +
        done
        for file in "${audio}"/*.wav; do
            echo "$(basename "${file}" .wav) ${file}"
        done | sort >"${audio}/wav.scp"
        say "Synthesised $(wc -l <"${audio}/wav.scp") utterances: ${audio}"
    done
    show_report
fi

if begin 10 "pack the model"; then pack "${trained[@]}"; fi
