#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./tts.sh --local_data_opts "--test 3" --n_fft 512 --n_mels 40 \
    --train_config conf/train.yaml --inference_config conf/decode.yaml "$@"
