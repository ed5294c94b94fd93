#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=../../../TEMPLATE/db.sh
. ./db.sh

if [ ! -f "${AN4}/etc/an4_train.fileids" ]; then
    cat >&2 <<END
There is no AN4 corpus at '${AN4}'. Get it with
    git clone https://github.com/cmusphinx/an4 downloads/an4
or name the folder that holds its etc/ and wav/, in db.sh or as AN4=DIR ./run.sh
END
    exit 1
fi
"${python:-python3}" local/split_an4.py "${AN4}" "$@"
