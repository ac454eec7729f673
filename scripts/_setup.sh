# Sourced by the other scripts. `setup EXTRAS` makes the checkout's own .venv, with a pinned torch, and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

setup() {
    local venv=$root/.venv python=${PYTHON:-python3}
    if ! command -v "${CXX:-g++}" >/dev/null; then
        echo "Inductor needs a C++ compiler for the CPU, and ${CXX:-g++} is not installed." >&2
        echo "Install one: apt install g++ (Debian, Ubuntu) or dnf install gcc-c++ (Fedora, RHEL)." >&2
        exit 2
    fi
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
        echo "optrack needs Python 3.10 or later; name one with PYTHON=..." >&2
        exit 2
    fi
    [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
    echo "Installing optrack and torch 2.13.0 into $venv" >&2
    "$venv/bin/pip" install --quiet --disable-pip-version-check --editable "$root[$1]" torch==2.13.0
    export PATH=$venv/bin:$PATH
}
