#!/usr/bin/env bash
# Stores one of everything that came after 0.1.0, in a second workspace. check_sessions.sh says what must come back.
set -euo pipefail
mkdir -p /mnt/second/old /mnt/image/root/{etc,app}
cd /mnt/second

echo one >merged
echo gone | tee removed >old/file
git init --quiet --template= --initial-branch main
git config user.name Ada
git config user.email ada@example.com
git remote add origin https://known.example/app
git add .
git commit --quiet --message First
stockade run -c 'git remote set-url origin https://other.example/app; echo in the home >~/.kept'
# Eight changes have a sum.
for count in {1..8}; do stockade call write_file "{\"path\": \"counted\", \"content\": \"$count\"}"; done
stockade allow net:workspace.example

stockade fork finished unmerged
stockade --session finished run -c 'echo two >>merged'
stockade merge finished
stockade --session unmerged run -c 'rm -r removed old; mkdir old; echo new >old/other; git add old; git commit -qm Second'
stockade --session unmerged fork grandchild
stockade --session grandchild run -c 'echo third >younger'
stockade --session unmerged allow --for session net:session.example

# The image has no program, so that the archive stays small. Its jobs borrow the host's BusyBox.
(
    cd /mnt/image
    echo shipped | tee root/etc/{release,removed} >root/app/main
    tar --create --file layer --directory root .
    printf '{"os": "linux", "config": {"WorkingDir": "/app"}, "rootfs": {"diff_ids": ["sha256:%.64s"]}}' \
        "$(sha256sum layer)" >config
    echo '[{"Config": "config", "Layers": ["layer"]}]' >manifest.json
    tar --create --file ../image.tar manifest.json config layer
)
cp "$(command -v busybox)" /mnt/busybox
image=docker-archive:/mnt/image.tar
LENT=a-lent-value stockade --session imaged --image $image --allow read:/mnt/busybox --allow secret:LENT \
    run -- /mnt/busybox mv /etc/removed /etc/moved
stockade --session imaged image commit committed
stockade --session imaged fork imaged-fork
stockade --no-workspace --session alone --image $image call write_file '{"path": "main", "content": "edited"}'

STOCKADE_TOKEN=the-token-of-the-server stockade serve --listen unix:/mnt/api.sock &
curl --silent --fail --retry 30 --retry-delay 1 --retry-all-errors --unix-socket /mnt/api.sock localhost/v1/sessions \
    --oauth2-bearer the-token-of-the-server --header 'Idempotency-Key: k' --json '{"terms": {"mode": "read-only"}}' \
    >../outside/session.json
stockade --json token create --session "$(jq -r .name ../outside/session.json)" >../outside/token.json
