# Shared by quickstart.sh and test.sh: makes a virtual environment and puts it first on PATH.
# PYTHON chooses the interpreter, VENV the folder.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PYTHON=${PYTHON:-python3}
VENV=${VENV:-.venv}

debian_install() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    if ! command -v apt-get >/dev/null; then
        echo "error: install your system's equivalent of these Debian packages: $*" >&2
        exit 2
    fi
    echo "installing $*" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

if [ ! -x "$VENV/bin/pip" ]; then
    "$PYTHON" -c 'import ensurepip' 2>/dev/null || debian_install python3 python3-venv
    "$PYTHON" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("error: set PYTHON to 3.11 or later")'
    "$PYTHON" -m venv "$VENV"
fi
PATH="$(cd "$VENV/bin" && pwd):$PATH"
export PIP_DISABLE_PIP_VERSION_CHECK=1
