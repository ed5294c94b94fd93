# shellcheck shell=bash
# Sourced from a recipe's folder, egs/<corpus>/<task>.
MAIN_ROOT=$(cd ../../.. && pwd)

if [ -x "${MAIN_ROOT}/tools/venv/bin/python" ]; then
    PATH=${MAIN_ROOT}/tools/venv/bin:${PATH}
fi
export PATH=${MAIN_ROOT}/egs/TEMPLATE/utils:${PATH}
export PYTHONPATH=${MAIN_ROOT}/egs/TEMPLATE${PYTHONPATH:+:${PYTHONPATH}}
export PYTHONUTF8=1
export LC_ALL=C
# The --nj jobs would otherwise each start a thread on every core.
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
