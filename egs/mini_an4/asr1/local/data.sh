#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=../../../TEMPLATE/db.sh
. ./db.sh

"${python:-python3}" local/join_recordings.py ${MINI_AN4:+--archive "${MINI_AN4}"} "$@"
