#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh --token_type word --asr_config conf/train.yaml \
    --inference_config conf/decode.yaml --stop_stage 13 "$@"
