# Sourced by the other scripts. It makes the checkout's own virtual environment, and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${OPTRACK_TOOLS:-$root/.tools}
venv=${OPTRACK_VENV:-$root/.venv}

# The arguments go to pip, unless it has already installed them for this pyproject.toml.
install_into_venv() {
    local python=${PYTHON:-python3} stamp
    stamp=$venv/.installed-$(echo "$@" | cat - "$root/pyproject.toml" | sha256sum | cut -c1-16)
    if [ ! -e "$stamp" ]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
            echo "optrack needs Python 3.10 or later; name one with PYTHON=..." >&2
            exit 2
        fi
        echo "Installing into $venv: $*" >&2
        [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
        touch "$stamp"
    fi
    export PATH=$venv/bin:$PATH
}

# `setup EXTRAS` installs optrack with a pinned torch.
setup() {
    if ! command -v "${CXX:-g++}" >/dev/null; then
        echo "Inductor needs a C++ compiler for the CPU, and ${CXX:-g++} is not installed." >&2
        echo "Install one: apt install g++ (Debian, Ubuntu) or dnf install gcc-c++ (Fedora, RHEL)." >&2
        exit 2
    fi
    install_into_venv --editable "$root[$1]" torch==2.13.0
}
