#!/usr/bin/env bash
# Opens all that build_sessions.sh has stored.
set -euo pipefail
cd /mnt/second

# Usage: says TEXT COMMAND...
says() {
    local said
    said=$("${@:2}" 2>&1) || true
    [[ $said == *"$1"* ]] || { echo "${*:2}: no '$1' in: $said" >&2 && exit 1; }
}
api() {
    curl --silent --retry 30 --retry-delay 1 --retry-all-errors --unix-socket /mnt/api.sock --oauth2-bearer "$1" "localhost/v1$2" "${@:3}"
}
# Prints the files of the session's image that are as they were shipped.
shipped() {
    echo "[$(stockade --allow read:/mnt/busybox "$@" run -- /mnt/busybox grep -ls shipped /etc/{release,moved,removed} | xargs)]"
}

# It must take nothing that any of the rest needs.
stockade gc

STOCKADE_TOKEN=the-token-of-the-server stockade serve --listen unix:/mnt/api.sock &
narrowed=$(jq -r .name ../outside/session.json)
token=$(jq -r .token ../outside/token.json)
says "\"$narrowed\"" api the-token-of-the-server /sessions --header 'Idempotency-Key: k' --json '{"terms": {"mode": "read-only"}}'
says read-only api "$token" "/sessions/$narrowed"
says no_session api "$token" /sessions/unmerged
says Read-only stockade --session "$narrowed" run -c 'echo >merged'

says net:workspace.example stockade allow
says net:session.example stockade --session unmerged allow
says other.example stockade trust --remotes
says 'in the home' stockade --session grandchild run -c 'cat ~/.kept'

says 'nothing new' stockade merge finished
says 'not merged' stockade drop unmerged
says $'counted merged old younger\nother' stockade --session grandchild run -c 'echo *; ls old'
stockade merge grandchild
says $'one\ntwo\nnew\nthird' cat merged old/other younger
says '[counted merged old younger old/other]' echo "[$(echo * old/*)]"
says Second git log --all --format=%s
stockade drop finished grandchild
stockade undo --to 0
says '[merged old removed old/file]' echo "[$(echo * old/*)]"

cp "$(command -v busybox)" /mnt/busybox
says '[/etc/release /etc/moved]' shipped --session imaged
says '[/etc/release /etc/moved]' shipped --session imaged-fork
says '[/etc/release /etc/moved]' shipped --session new --image committed
stockade --session imaged call write_file '{"path": "/etc/leak", "content": "a-lent-value"}'
says LENT stockade --session imaged image commit leaked
stockade image export committed /mnt/exported
says $'-shipped\n+edited' stockade --no-workspace --session alone diff --all
