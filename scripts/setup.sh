# shellcheck shell=bash
# Installers shared by the scripts, which source this from the top of the checkout.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
venv="$target/venv"
frameworks="$target/frameworks"

# Each argument is PROGRAM:PACKAGE. Installs the Debian packages of the programs that are missing.
install_programs() {
    local pair missing=()
    for pair in "$@"; do
        command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} -eq 0 ] || install_packages "${missing[@]}"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

update_package_lists() {
    [ -n "${has_package_lists:-}" ] || { as_root apt-get update -qq && has_package_lists=1; }
}

install_packages() {
    echo "Installing: $*"
    if ! { update_package_lists &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }; then
        echo "Could not install them. Install the equivalents of: $*" >&2
        return 1
    fi
}

# Only its programs, since the tests make clusters of their own. Left alone, Debian's package would make one and start it.
install_postgresql() {
    compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null && return
    local setting=/etc/postgresql-common/createcluster.d/stockade-test.conf status=0
    { echo 'create_main_cluster = false' | as_root install -D -m 644 /dev/stdin "$setting" && install_packages postgresql; } || status=1
    as_root rm -f "$setting"
    return $status
}

install_image_tools() {
    install_programs mmdebstrap:mmdebstrap umoci:umoci skopeo:skopeo podman:podman runc:runc newuidmap:uidmap \
        busybox:busybox-static musl-gcc:musl-tools openssl:openssl /usr/bin/time:time || return
    { command -v docker-registry >/dev/null || [ -x "$target/registry/docker-registry" ]; } && return
    # Its package would start a registry on every interface, now and at each boot. So only the program is taken.
    local download status=0
    download=$(mktemp -d)
    (cd "$download" && update_package_lists && apt-get download -qq docker-registry 2>/dev/null &&
        dpkg-deb --extract ./*.deb . && install -D usr/bin/docker-registry "$target/registry/docker-registry") || status=1
    rm -rf "$download"
    return $status
}

install_python_tools() {
    cmp -s tests/clients/requirements.txt "$venv/installed" && return
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv || return
    python3 -m venv "$venv" &&
        "$venv/bin/pip" install --quiet --disable-pip-version-check --constraint tests/clients/requirements.txt uv &&
        "$venv/bin/uv" pip install --quiet --python "$venv" -r tests/clients/requirements.txt &&
        cp tests/clients/requirements.txt "$venv/installed"
}

# In a venv of their own, since each framework has its wishes for the others' dependencies.
install_frameworks() {
    local wanted=tests/sdk/frameworks/requirements.txt
    cmp -s $wanted "$frameworks/installed" && return
    install_python_tools && python3 -m venv --without-pip "$frameworks" &&
        "$venv/bin/uv" pip install --quiet --python "$frameworks" -r $wanted && cp $wanted "$frameworks/installed"
}

# What the scoreboard's projects expect of the system. It installs their other tools itself.
install_project_tools() {
    install_programs cc:build-essential make:make git:git node:nodejs npm:npm chromium:chromium dpkg-source:dpkg-dev \
        autoreconf:autoconf automake:automake libtoolize:libtool && install_postgresql || return
    { /usr/bin/python3 -c 'import ensurepip, pip, tomllib' 2>/dev/null && [ -x /usr/bin/python3-config ]; } ||
        install_packages python3-venv python3-pip python3-dev
}

install_node_tools() {
    cmp -s package-lock.json node_modules/installed && return
    install_programs node:nodejs npm:npm &&
        npm ci --silent && cp package-lock.json node_modules/installed
}

install_firefox() {
    command -v firefox >/dev/null || install_programs firefox-esr:firefox-esr
}

# Claude Code, Codex, Gemini CLI and opencode. Each bundles its dependencies, so the exact versions need no lock file.
install_agent_clients() {
    cmp -s tests/agents/package.json "$target/agents/installed" && return
    mkdir -p "$target/agents" && cp tests/agents/package.json .npmrc "$target/agents" && (
        cd "$target/agents" && npm install --loglevel error --ignore-scripts &&
            npm rebuild --loglevel error @anthropic-ai/claude-code opencode-ai && cp package.json installed
    )
}

# Takes a folder's name, a program, and the conda-forge package if that has another name.
install_conda_program() {
    [ -x "$target/$1/bin/$2" ] ||
        { command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix "$target/$1" --channel conda-forge "${3:-$1}"; }
}

install_worker_tools() {
    install_programs ip:iproute2 curl:curl && install_conda_program seaweedfs weed &&
        install_conda_program temporal temporal temporalio-cli
}

install_small_model() {
    [ ! -e "$target/small-model.gguf" ] || return 0
    install_python_tools &&
        "$venv/bin/uv" pip install --quiet --python "$venv" -r tests/models/requirements.txt &&
        "$venv/bin/python" tests/models/small_model.py "$target/small-model.draft" &&
        mv "$target/small-model.draft" "$target/small-model.gguf"
}

# Unpacks Debian's kernel to $target/vmlinuz, without installing it.
install_virtual_machine() {
    [ "$(uname -m)" = x86_64 ] &&
        install_programs qemu-system-x86_64:qemu-system-x86 busybox:busybox-static /usr/sbin/mke2fs:e2fsprogs || return
    [ ! -e "$target/kernel/vmlinuz" ] || return 0
    local package download
    package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: \(linux-image-\)/\1/p')
    download=$(mktemp -d)
    (cd "$download" && apt-get download -qq "$package" 2>/dev/null &&
        dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards './boot/*' '*/overlay.ko*' && mkdir -p "$target/kernel" &&
        find . -name 'overlay.ko*' -exec cp {} "$target/kernel" ';' && cp boot/vmlinuz-* "$target/kernel/vmlinuz")
    rm -rf "$download"
    [ -e "$target/kernel/vmlinuz" ]
}
