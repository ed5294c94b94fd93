#!/usr/bin/env bash
# Stock numel beside budget, on the recipe in this folder. See ./compare.sh --help.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=path.sh
. ./path.sh

exec python3 -m recipe_tools.compare "$@"
