"""What the tests of images share: users, layouts, a registry and Podman. See `run`."""

import base64
import functools
import gzip
import hashlib
import io
import json
import os
import pwd
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
import unittest
from pathlib import Path

assert os.environ.get("STOCKADE_TEST_IMAGES"), "start these tests through `run`"

# Root, an ordinary user with no other id, and one with subordinate ids.
USERS = ["root", "single", "subordinate"]
LOGIN = "ada:open sesame"
# The same, hashed with bcrypt at its lowest cost.
HTPASSWD = "ada:$2b$04$wAjzblO4GrOj6RLOlOYT9eUo8vdY.NLkpIQ6qSlAiDwD6DxOTjexW\n"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done
    return done.stdout


def scratch(add_cleanup):
    """A new folder that every user can enter. It is outside /tmp, which a session does not share."""
    folder = Path(tempfile.mkdtemp(prefix="stockade-images.", dir="/var/tmp"))
    add_cleanup(run, "rm", "-rf", "--one-file-system", folder)
    folder.chmod(0o755)
    return folder


@functools.cache
def shared():
    return scratch(unittest.addModuleCleanup)


def forget_shared():
    for cached in (shared, reachable, registry):
        cached.cache_clear()


@functools.cache
def reachable(path):
    """A copy for ordinary users, who may be unable to enter the checkout."""
    copy = shared() / Path(path).name
    if subprocess.run(["cp", "-al", path, copy], stderr=subprocess.DEVNULL).returncode:
        run("cp", "-aT", path, copy)
    # Another module's tests may follow, once this one's copies are gone.
    unittest.addModuleCleanup(forget_shared)
    return copy


def built(name):
    """The reference of `debian` or `busybox`."""
    return f"oci:{reachable(Path(os.environ['STOCKADE_TEST_IMAGES']) / name)}:latest"


class Machine:
    """One user's home, workspace and state folder."""

    def __init__(self, test, user="root"):
        self.folder = scratch(test.addCleanup)
        self.home, self.workspace, self.state = (
            self.folder / name for name in ("home", "workspace", "state")
        )
        self.account = pwd.getpwnam(user)
        for folder in (self.folder, self.home, self.workspace):
            folder.mkdir(exist_ok=True)
            os.chown(folder, self.account.pw_uid, self.account.pw_gid)
        self.binary = reachable(os.environ["STOCKADE_TEST_BINARY"])
        self.environment = {
            "PATH": f"{self.home}/bin:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "STOCKADE_STATE_DIR": str(self.state),
        }

    def write(self, path, text, mode=0o644):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        os.chown(path, self.account.pw_uid, self.account.pw_gid)

    def log_in(self, host, login=LOGIN):
        auths = {host: {"auth": base64.b64encode(login.encode()).decode()}}
        self.write(self.home / ".docker/config.json", json.dumps({"auths": auths}))

    def stockade(self, *arguments, **options):
        return subprocess.run(
            [self.binary, *map(str, arguments)],
            **{"cwd": self.workspace, "capture_output": True, "text": True, "timeout": 300, **options},
            env=self.environment,
            user=self.account.pw_uid,
            group=self.account.pw_gid,
            extra_groups=[],
        )

    def json(self, *arguments):
        """The result of a verb that must succeed."""
        done = self.stockade("--json", *arguments)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def refusal(self, *arguments):
        done = self.stockade("--json", *arguments)
        assert done.returncode != 0, done
        return json.loads(done.stdout)["error"]


class Registry:
    """Debian's docker-registry on loopback, which takes only LOGIN. `tls` is a certificate and its key."""

    def __init__(self, add_cleanup, tls=None):
        folder = scratch(add_cleanup)
        (folder / "htpasswd").write_text(HTPASSWD)
        http = {"addr": "127.0.0.1:0"}
        if tls:
            http["tls"] = {"certificate": str(tls[0]), "key": str(tls[1])}
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
            "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
            "http": http,
        }
        (folder / "config.yml").write_text(json.dumps(config))
        with open(folder / "log", "w") as log:
            server = subprocess.Popen(
                ["docker-registry", "serve", folder / "config.yml"], stdout=log, stderr=log
            )
        add_cleanup(server.wait)
        add_cleanup(server.kill)
        deadline = time.monotonic() + 30
        while not (listening := re.search(r"listening on ([\d.]+:\d+)\D", (folder / "log").read_text())):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.01)
        self.host = listening[1]

    def push(self, source, name, *options):
        """Returns the reference."""
        access = ["--dest-tls-verify=false", "--dest-creds", LOGIN]
        skopeo_copy(*access, *options, source, f"docker://{self.host}/{name}")
        return f"{self.host}/{name}"


@functools.cache
def registry():
    unittest.addModuleCleanup(forget_shared)
    return Registry(unittest.addModuleCleanup)


def skopeo_copy(*arguments):
    run("skopeo", "--insecure-policy", "copy", "--quiet", *arguments)


def podman_run(test, image, *command):
    """What a command prints in a container of an image such as oci:DIR:TAG."""
    folder = scratch(test.addCleanup)
    # Podman names the image after the path, which must then be a valid name.
    layout, tag = image.removeprefix("oci:").rsplit(":", 1)
    (folder / "layout").symlink_to(layout)
    podman = ["podman", "--runtime", "runc", "--cgroup-manager", "cgroupfs", "--events-backend", "none"]
    podman += ["--root", folder / "root", "--runroot", folder / "run", "--tmpdir", folder / "tmp"]
    limits = ["--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"]
    options = ["--rm", "--quiet", "--network", "none", *limits]
    # Its mounts end with the namespace.
    return run("unshare", "--mount", *podman, "run", *options, f"oci:layout:{tag}", *command, cwd=folder)


def entry(name, content=b"", **fields):
    """One member of a layer: a folder if its name ends in a slash. `fields` are those of a TarInfo."""
    member = tarfile.TarInfo(name)
    member.mtime, member.size = 1_700_000_000, len(content)
    if name.endswith("/"):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    for field, value in fields.items():
        setattr(member, field, value)
    return member, content


def symlink(name, target, **fields):
    return entry(name, type=tarfile.SYMTYPE, linkname=target, **fields)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def tar(entries, format=tarfile.PAX_FORMAT):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=format) as archive:
        for member, content in entries:
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Layout:
    """An OCI layout that starts as a copy of the BusyBox image."""

    def __init__(self, test):
        self.folder = scratch(test.addCleanup) / "layout"
        shutil.copytree(built("busybox").split(":")[1], self.folder)
        self.base = self.read(json.loads((self.folder / "index.json").read_text())["manifests"][0])
        self.architecture = self.read(self.base["config"])["architecture"]

    def path(self, descriptor):
        return self.folder / "blobs" / descriptor["digest"].replace(":", "/")

    def read(self, descriptor):
        return json.loads(self.path(descriptor).read_bytes())

    def add(self, media_type, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        descriptor = {"mediaType": media_type, "digest": digest(data), "size": len(data)}
        self.path(descriptor).write_bytes(data)
        return descriptor

    def image(self, tars=(), **settings):
        """The manifest of BusyBox with more layers, and with other fields in its configuration."""
        config = {**self.read(self.base["config"]), "history": [], **settings}
        config["rootfs"]["diff_ids"] += map(digest, tars)
        layers = [self.add("application/vnd.oci.image.layer.v1.tar+gzip", gzip.compress(it)) for it in tars]
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.add("application/vnd.oci.image.config.v1+json", config),
            "layers": self.base["layers"] + layers,
        }
        return {
            **self.add(MANIFEST, manifest),
            "platform": {key: config[key] for key in ("os", "architecture")},
        }

    def index(self, manifests):
        return self.add(INDEX, {"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests})

    def tag(self, descriptor):
        """Makes it the layout's one image, and returns its reference."""
        tagged = {**descriptor, "annotations": {"org.opencontainers.image.ref.name": "latest"}}
        (self.folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
        return f"oci:{self.folder}:latest"
