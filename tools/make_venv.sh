#!/usr/bin/env bash
# Usage: tools/make_venv.sh DIR [PYTHON_VERSION...]
#
# Makes DIR a virtual environment with this checkout installed in it, using the first
# of the versions that can be found. An environment that exists is updated in place,
# and only if the packaging has changed. EXTRAS names the extras to install.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=${1:?usage: $0 DIR [PYTHON_VERSION...]}
shift
[ $# -gt 0 ] || set -- 3.12 3.13 3.11
extras=${EXTRAS:-recipes,test}

version_of() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

# Each candidate is run, because a pyenv shim exists even where it cannot start.
find_python() {
    local version candidate
    for version in "$@"; do
        for candidate in "python${version}" python3 python \
            "${PYENV_ROOT:-${HOME}/.pyenv}/versions/${version}"*/bin/python; do
            if [ "$(version_of "${candidate}")" = "${version}" ] &&
                "${candidate}" -c 'import ensurepip, venv' 2>/dev/null; then
                echo "${candidate}"
                return
            fi
        done
    done
    echo "$0: found no Python with the venv module among the versions $*" >&2
    return 1
}

if ! version_of "${venv}/bin/python" >/dev/null || [ ! -e "${venv}/bin/pip" ]; then
    python=$(find_python "$@")
    echo "Creating ${venv} with ${python}"
    "${python}" -m venv --upgrade "${venv}"
    rm -f "${venv}"/installed-*
fi

stamp=${venv}/installed-${extras}
wanted=$({ pwd -P && cat setup.cfg setup.py hook/*.p* tools/make_venv.sh; } | cksum)
[ "$(cat "${stamp}" 2>/dev/null)" != "${wanted}" ] || exit 0

if [ "$(version_of "${venv}/bin/python")" = 3.11 ]; then
    tested=(espnet==202511 torch==2.11.0 torchaudio==2.11.0)
    # That release imports g2p_en, which downloads these two at each start unless they
    # exist. Nothing here uses phonemes, so empty archives keep the runs offline.
    for archive in taggers/averaged_perceptron_tagger_eng corpora/cmudict; do
        archive=${venv}/nltk_data/${archive}.zip
        mkdir -p "$(dirname "${archive}")"
        [ -e "${archive}" ] || "${venv}/bin/python" -c \
            'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "w").close()' "${archive}"
    done
else
    tested=(espnet==202611)
fi
echo "Installing ${tested[0]} and .[${extras}] into ${venv}"
"${venv}/bin/python" -m pip install --quiet --no-compile "${tested[@]}" -e ".[${extras}]"
# Compiling all of torch takes minutes, so compile only what a training imports.
PYTHONDONTWRITEBYTECODE='' "${venv}/bin/python" -c 'import espnet2.bin.asr_train, \
librosa.filters, matplotlib.pyplot, pyarrow.csv, torch._dynamo, torch.utils.tensorboard'
echo "${wanted}" >"${stamp}"
