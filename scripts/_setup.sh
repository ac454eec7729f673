# Sourced by the other scripts. `setup EXTRAS` makes the checkout's own .venv, with a pinned torch, and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${OPTRACK_TOOLS:-$root/.tools}

# The arguments go to pip.
install_into_venv() {
    local venv=$root/.venv python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
        echo "optrack needs Python 3.10 or later; name one with PYTHON=..." >&2
        exit 2
    fi
    [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    export PATH=$venv/bin:$PATH
}

setup() {
    if ! command -v "${CXX:-g++}" >/dev/null; then
        echo "Inductor needs a C++ compiler for the CPU, and ${CXX:-g++} is not installed." >&2
        echo "Install one: apt install g++ (Debian, Ubuntu) or dnf install gcc-c++ (Fedora, RHEL)." >&2
        exit 2
    fi
    echo "Installing optrack and torch 2.13.0 into $root/.venv" >&2
    install_into_venv --editable "$root[$1]" torch==2.13.0
}
