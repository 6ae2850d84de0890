# shellcheck shell=bash
# What runs before each example of the manual. See examples.rs.

# The example has a process group of its own, and its servers end with it.
trap 'trap "" TERM; kill -TERM 0' EXIT

# Notes a call, whose arguments the test then parses.
note() {
    printf '%s\037' remand "$@" >>calls
    printf '\036' >>calls
}

remand() {
    note "$@"
    case " $* " in
    *" --model local/"*) ;;
    *" --model local "*) [[ -z $HF_HOME ]] || HF_HUB_OFFLINE='' start "$@" ;;
    *" --temporal "*) [[ -z $SERVER_PORT ]] || start "$@" ;;
    *) start "$@" ;;
    esac
}

start() {
    case $1 in
    serve) "$BINARY" "$@" --listen "$GATEWAY" & ;;
    mock) "$BINARY" "$@" --listen 127.0.0.1:0 & ;;
    worker) "$BINARY" "$@" & ;;
    *) timeout --foreground 300 "$BINARY" "$@" ;;
    esac
}

temporal() {
    [[ $SERVER_PORT ]] || return 0
    command temporal "$@" --ip 127.0.0.1 --port "$SERVER_PORT" >/dev/null &
    for _ in {1..300}; do
        command temporal workflow count --address "127.0.0.1:$SERVER_PORT" &>/dev/null && return
        sleep 0.1
    done
    return 1
}

# Any client of the gateway. It waits for the gateway to listen.
./your-program() {
    "$BINARY" run --retries 90 --backoff 0.2 --max-wait 0.2 "State the crew size."
}

# The rest would build, install or measure. What they name must exist.
in_tree() {
    (cd "$ROOT" && compgen -G "$1" >/dev/null) || { echo "$1 is not in the repository" >&2 && return 1; }
}

cargo() {
    local runs_remand=
    [[ $1 != run ]] || runs_remand=yes
    while (($#)); do
        case $1 in
        -p) in_tree "crates/$2" && runs_remand= ;;
        --path) in_tree "$2" ;;
        --example) in_tree "examples/$2.rs" 2>/dev/null || in_tree "crates/*/examples/$2*" && runs_remand= ;;
        --) [[ -z $runs_remand ]] || remand "${@:2}" ;;
        esac || return
        shift
    done
}

docker() {
    local arguments
    arguments=$(sed -n 's/^CMD \[\(.*\)\]/\1/p' "$ROOT/Dockerfile" | tr -d '",')
    # shellcheck disable=SC2086
    [[ $1 != run ]] || note $arguments
}

python3() { in_tree "$1"; }
python() { in_tree "$1"; }
pip() { :; }
bench/run() { in_tree bench/run; }
scripts/test() { in_tree scripts/test; }
