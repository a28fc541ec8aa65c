#!/usr/bin/env bash
# Stores one of everything that Stockade can store. mod.rs runs this, and says what must come back.
set -euo pipefail

run() { stockade call exec_command "$1"; }
ask() {
    run "{\"cmd\": \"touch /mnt/home/$1\", \"permissions\": [\"write:/mnt/home\"], \"justification\": \"why\"}" |
        jq -er .approval_id
}

mkdir folder
echo first >notes
echo precious >folder/file
ln -s folder/file link
echo 'allow = ["write:../outside"]' >stockade.toml
stockade trust

run '{"cmd": "echo out; read; echo err >&2; read; echo out again", "background": true, "wait_for": "out"}'
stockade call write_stdin '{"job_id": 1, "chars": "\n", "wait_for": "err"}'
stockade call write_stdin '{"job_id": 1, "chars": "\n", "wait_mode": "completion"}'
run '{"cmd": "(exit 4) | cat"}'
run '{"cmd": "sleep 600", "timeout_ms": 1}'
run '{"cmd": "sleep 600", "background": true}'
stockade stop 4
run '{"cmd": "printf \"\\033[?1049h\\033[2;2Hpainted\"; read -t 0.01; :", "tty": true, "background": true}'
stockade wait 5 >/dev/null
# It is still running when all processes are killed.
run '{"cmd": "sleep 600", "background": true}'
run '{"cmd": "echo once | tee -a ../outside/keyed", "key": "k"}'
run '{"cmd": "cd folder; export COLOUR=teal", "context": "c"}'
run '{"cmd": "rm folder/file link; echo second >notes"}'
stockade call edit_file '{"path": "notes", "old": "second", "new": "edited"}'
stockade --session other run -c 'echo in tmp >/tmp/kept'

stockade approve "$(ask approved)"
stockade approve --always "$(ask always)"
stockade deny --reason 'not there' "$(ask denied)"
ask waiting

echo id,name | stockade store put - inputs/data.csv
stockade store pull
stockade flow run ../outside/flow.toml
