#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh --token_type word --feats_normalize utterance_mvn \
    --asr_config conf/train_budget.yaml --inference_config conf/decode.yaml "$@"
