# shellcheck shell=bash
# Installs what the checks and tests need beyond Rust, and puts it on PATH.
#
#     source .ci/setup.sh
#
# Everything goes into one cache folder, and what is there already is left alone.

REMAND_CI_CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/remand-ci"
REMAND_CI_ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

# once NAME RECIPE COMMAND...: runs COMMAND unless it has already succeeded for this RECIPE.
once() {
    local stamp="$REMAND_CI_CACHE/$1.done" recipe="$2"
    shift 2
    if [[ -f "$stamp" && "$(<"$stamp")" == "$recipe" ]]; then
        return 0
    fi
    "$@" && printf '%s' "$recipe" >"$stamp"
}

install_python_tools() {
    python3 -m venv "$REMAND_CI_CACHE/venv" &&
        "$REMAND_CI_CACHE/venv/bin/pip" install --quiet --disable-pip-version-check \
            --requirement "$REMAND_CI_ROOT/.ci/requirements.txt"
}

# install_from_conda FOLDER PACKAGE PROGRAM
install_from_conda() {
    if ! command -v micromamba >/dev/null; then
        echo "error: micromamba is not on PATH, and $3 comes from conda-forge. Install micromamba and run this again." >&2
        return 1
    fi
    local prefix="$REMAND_CI_CACHE/$1"
    rm -rf "$prefix"
    # Only a link goes on PATH: the environment's other programs would shadow the system's.
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$2" &&
        ln -sf "$prefix/bin/$3" "$REMAND_CI_CACHE/bin/$3"
}

install_node_packages() {
    local prefix="$REMAND_CI_CACHE/npm"
    npm install --silent --no-audit --no-fund --prefix "$prefix" "$@" &&
        ln -sf "$prefix/node_modules/.bin/mcp-server-filesystem" "$REMAND_CI_CACHE/bin/"
}

# A Debian package, unless the program of its name is on PATH.
install_program() {
    command -v "$1" >/dev/null ||
        { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install --yes -qq --no-install-recommends "$1" >/dev/null; }
}

make_gguf() {
    # Moved into place, because a running llama-server may have the old file mapped.
    "$REMAND_CI_CACHE/venv/bin/python" "$REMAND_CI_ROOT/scripts/make-gguf.py" "$REMAND_TEST_GGUF.new" &&
        mv "$REMAND_TEST_GGUF.new" "$REMAND_TEST_GGUF"
}

# Chained with && so that a failure stops it even in a shell without `set -e`.
install_tools() {
    local llama='llama.cpp=*=cpu*' temporal='temporalio-cli=1.7'
    local node=(@modelcontextprotocol/server-filesystem@2026.8.31 @anthropic-ai/sdk@1.25.0 openai@7.83.0)
    node+=(ai@6.0.357 @ai-sdk/openai@3.0.141 @ai-sdk/anthropic@3.0.146 zod@4.7.2)
    export NODE_PATH="$REMAND_CI_CACHE/npm/node_modules"
    export REMAND_TEST_GGUF="$REMAND_CI_CACHE/smollm2-135m-instruct.gguf"
    export PATH="$REMAND_CI_CACHE/bin:$REMAND_CI_CACHE/venv/bin:$PATH"
    mkdir -p "$REMAND_CI_CACHE/bin" &&
        once python "$(cksum <"$REMAND_CI_ROOT/.ci/requirements.txt")" install_python_tools &&
        once llama "$llama" install_from_conda llama "$llama" llama-server &&
        once temporal "$temporal" install_from_conda temporal "$temporal" temporal &&
        install_program redis-server &&
        install_program chromium &&
        once node "${node[*]}" install_node_packages "${node[@]}" &&
        once gguf "$(cksum <"$REMAND_CI_ROOT/scripts/make-gguf.py")" make_gguf
}

install_tools
