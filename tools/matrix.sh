#!/usr/bin/env bash
# Usage: tools/matrix.sh [PYTEST_ARGUMENT...]
#
# Runs the tests on ESPnet 202611 (Python 3.12 and 3.13) and 202511 (Python 3.11).
# PYTHONS narrows the list. A failure does not stop the other versions from running.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

status=0
results=()
for version in ${PYTHONS:-3.12 3.13 3.11}; do
    # Each environment takes 7 GB, so the default one serves for its own version.
    venv=tools/venv
    [ -d "${venv}/lib/python${version}" ] || venv=tools/venv-${version}
    if tools/make_venv.sh "${venv}" "${version}" &&
        PATH="${PWD}/${venv}/bin:${PATH}" python -m pytest "$@"; then
        results+=("Python ${version}: passed")
    else
        results+=("Python ${version}: FAILED")
        status=1
    fi
done
printf '%s\n' "${results[@]}"
exit "${status}"
