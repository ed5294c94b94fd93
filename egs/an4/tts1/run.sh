#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./tts.sh --train_config conf/train_budget.yaml --inference_config conf/decode.yaml "$@"
