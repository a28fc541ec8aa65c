"""Getting images, against the real tools: docker-registry, skopeo, umoci, Podman and the kernel's overlay."""

import contextlib
import hashlib
import json
import os
import stat
import tarfile
import unittest
from pathlib import Path

from support import (
    LOGIN,
    USERS,
    Layout,
    Machine,
    Registry,
    built,
    digest,
    entry,
    hard_link,
    podman_run,
    registry,
    run,
    scratch,
    skopeo_copy,
    symlink,
    tar,
)

OWNER = "user.stockade.owner"
LONG = "/".join(["a-long-name" * 9] * 4)
LAYERS = [
    tar(
        [
            entry("app/", mode=0o2750, uid=10, gid=20, pax_headers={"SCHILY.xattr.user.old": "1"}),
            entry("app/kept", b"kept", mode=0o640, uid=10, gid=20),
            entry("app/deleted", b"deleted"),
            entry("app/setuid", b"setuid", mode=0o4755, uid=11, gid=21),
            hard_link("app/twin", "app/setuid"),
            entry("app/marked", b"marked", pax_headers={"SCHILY.xattr.user.note": "two\nlines"}),
            entry("app/pipe", type=tarfile.FIFOTYPE, mode=0o620),
            entry("closed/", mode=0, uid=65534, gid=65534),
            entry("closed/unreadable", b"unreadable", mode=0, mtime=1_600_000_000.25),
            *(entry(f"{folder}/") for folder in ("opaque", "late", "gone", "to-file", "remade")),
            *(entry(f"{folder}/inner/") for folder in ("opaque", "late", "gone", "to-file", "remade")),
            *(
                entry(f"{folder}/inner/old", b"old")
                for folder in ("opaque", "late", "gone", "to-file", "remade")
            ),
            entry("to-folder", b"a file"),
            entry("usr/"),
            entry("usr/lib/", mode=0o711, uid=12),
            symlink("lib", "usr/lib", uid=13, gid=23),
            symlink("absolute", "/usr/lib"),
            symlink("climbing", "../../../usr/./lib"),
            symlink("relinked", "usr"),
            entry("new\nline é", b"odd"),
        ]
    ),
    tar(
        [
            entry("app/.wh.deleted"),
            entry("app/.wh.never-there"),
            entry("app/added", b"below a folder that this layer does not describe"),
            hard_link("link-to-lower", "app/kept"),
            entry("opaque/", mode=0o700),
            entry("opaque/.wh..wh..opq"),
            entry("opaque/new", b"new"),
            entry("late/"),
            entry("late/inner/"),
            entry("late/inner/.wh.old"),
            entry("late/inner/new", b"new"),
            entry("late/.wh..wh..opq"),
            entry(".wh.gone"),
            entry("to-file", b"now a file"),
            entry("to-folder/"),
            entry("to-folder/.wh.nothing"),
            entry(".wh.remade"),
            entry("remade/"),
            entry("relinked/"),
            *(entry(f"{link}/through-{link}", b"resolved") for link in ("lib", "absolute", "climbing")),
            *(entry(LONG[: 100 * depth]) if depth < 4 else entry(LONG, b"deep") for depth in (1, 2, 3, 4)),
            symlink("far", LONG),
            entry("twice", b"first"),
            entry("twice", b"second", mode=0o600),
        ],
        tarfile.GNU_FORMAT,
    ),
    tar(
        [
            entry("app/", mode=0o755, uid=30),
            entry("gone/"),
            entry("lib/.wh.through-absolute"),
            entry("bin/.wh.vi"),
        ]
    ),
]


def describe(root, owner_of):
    """All that a program could learn of each file. Devices are left out: no user namespace makes them."""
    files, names = {}, {}
    for folder, folders, others in os.walk(root):
        for path in (Path(folder, name) for name in folders + others):
            found, name = path.lstat(), str(path.relative_to(root))
            if stat.S_ISCHR(found.st_mode) and found.st_rdev or stat.S_ISBLK(found.st_mode):
                continue
            marks = {key: os.getxattr(path, key) for key in os.listxattr(path, follow_symlinks=False)}
            facts = {"mode": stat.filemode(found.st_mode), "owner": owner_of(found, marks.pop(OWNER, None))}
            facts.update(marks=marks, time=found.st_mtime_ns)
            if stat.S_ISREG(found.st_mode):
                facts["content"] = hashlib.sha256(path.read_bytes()).hexdigest()
                facts["names"] = names.setdefault((found.st_dev, found.st_ino), set())
                facts["names"].add(name)
            elif stat.S_ISLNK(found.st_mode):
                facts["target"] = os.readlink(path)
            files[name] = facts
    return files


@contextlib.contextmanager
def mounted(machine, reference):
    """The machine's one unpacking of an image, stacked by the kernel. Also gives the name of its users."""
    config = json.loads(run("skopeo", "inspect", "--config", "--raw", reference))
    chains = []
    for diff_id in config["rootfs"]["diff_ids"]:
        chains.append(digest(f"{chains[-1]} {diff_id}".encode()) if chains else diff_id)
    [users] = (machine.state / "images/layers/v1").iterdir()
    layers = [f"{users}/{chain.removeprefix('sha256:')}/files" for chain in reversed(chains)]
    root, empty = machine.folder / "root", machine.folder / "empty"
    root.mkdir(), empty.mkdir()
    run("mount", "-t", "overlay", "-o", f"ro,userxattr,lowerdir={':'.join(layers)}:{empty}", "none", root)
    try:
        yield root, users.name
    finally:
        run("umount", root)


class Unpacking(unittest.TestCase):
    maxDiff = None

    def umocis_tree(self, reference):
        root = scratch(self.addCleanup) / "root"
        run("umoci", "raw", "unpack", "--image", reference.removeprefix("oci:"), root)
        return describe(root, lambda found, _: (found.st_uid, found.st_gid))

    def assert_same_tree(self, machine, reference, expected):
        with mounted(machine, reference) as (root, users):
            own = machine.account.pw_uid, machine.account.pw_gid

            def owner_of(found, note):
                ids = found.st_uid, found.st_gid
                if users == "root":
                    self.assertEqual(ids, own)
                    return tuple(map(int, note.split(b":"))) if note else (0, 0)
                firsts = map(int, users.split("-"))
                return tuple(
                    0 if it == me else it - first + 1 for it, me, first in zip(ids, own, firsts, strict=True)
                )

            ours = describe(root, owner_of)
        self.assertEqual(users == "root", machine.account.pw_name == "single")
        self.assertEqual(sorted(ours), sorted(expected))
        for name, facts in expected.items():
            # A link can carry no note of its owner.
            if users == "root" and facts["mode"][0] in "lp":
                facts = {**facts, "owner": (0, 0)}
            self.assertEqual(ours[name], facts, name)

    def test_layers_of_every_kind_of_change_give_umocis_tree_for_every_kind_of_user(self):
        layout = Layout(self)
        reference = layout.tag(layout.image(LAYERS))
        expected = self.umocis_tree(reference)
        self.assertEqual(expected["link-to-lower"]["names"], {"link-to-lower", "app/kept"})
        for user in USERS:
            with self.subTest(user):
                machine = Machine(self, user)
                self.assertEqual(machine.json("image", "pull", reference)["layers"], 4)
                self.assert_same_tree(machine, reference, expected)
                machine.json("image", "rm", reference)
                self.assertEqual(list(machine.state.glob("images/layers/*/*/*")), [])
                self.assertEqual(list(machine.state.glob("images/drafts/*")), [])

    def test_debian_from_the_registry_gives_umocis_tree_in_little_memory(self):
        machine = Machine(self, "subordinate")
        reference = registry().push(built("debian"), "debian:latest")
        machine.log_in(registry().host)
        # It reports the largest of the process and its children.
        binary, machine.binary = machine.binary, "/usr/bin/time"
        done = machine.stockade("--format=%M", binary, "image", "pull", reference)
        self.assertEqual(done.returncode, 0, done)
        self.assertLess(int(done.stderr.split()[-1]), 64 << 10)
        self.assert_same_tree(machine, built("debian"), self.umocis_tree(built("debian")))


class Sources(unittest.TestCase):
    def setUp(self):
        self.machine = Machine(self, "single")
        self.machine.log_in(registry().host)
        self.layout = Layout(self)
        self.manifest = self.layout.image([tar([entry("greeting", b"hello\n")])])
        self.image = self.layout.tag(self.manifest)
        self.id = self.layout.read(self.manifest)["config"]["digest"]

    def assert_pulls(self, reference):
        """Nothing is stored before, and Podman runs what is exported after."""
        self.assertEqual(self.machine.json("image", "pull", reference)["layers"], 2)
        exported = self.machine.json("image", "export", reference, "exported")["layout"]
        self.machine.json("image", "rm", reference)
        self.assertEqual(podman_run(self, exported, "cat", "/greeting"), "hello\n")
        manifest = json.loads(run("skopeo", "inspect", "--raw", exported))
        return manifest["layers"][-1]["mediaType"].removeprefix("application/vnd.oci.image.layer.v1.")

    def test_a_registry_with_dockers_manifest(self):
        reference = registry().push(self.image, "docker:1", "--format", "v2s2")
        self.assertEqual(self.assert_pulls(reference), "tar+gzip")

    def test_a_registry_with_zstd(self):
        # By way of a layout, since a push would take the gzip blobs that the registry has.
        converted = f"oci:{self.layout.folder}-zstd:latest"
        skopeo_copy("--dest-compress-format", "zstd", self.image, converted)
        reference = registry().push(converted, "zstd:1", "--preserve-digests")
        self.assertEqual(self.assert_pulls(reference), "tar+zstd")

    def test_both_kinds_of_archive(self):
        for kind, compression in [("oci-archive", "tar+gzip"), ("docker-archive", "tar")]:
            with self.subTest(kind):
                reference = f"{kind}:{self.machine.workspace}/{kind}.tar"
                skopeo_copy(self.image, reference)
                self.assertEqual(self.assert_pulls(reference), compression)
                run("gzip", "--fast", self.machine.workspace / f"{kind}.tar")
                self.assertEqual(self.machine.json("image", "pull", reference + ".gz")["layers"], 2)
                self.machine.json("image", "rm", reference + ".gz")

    def test_an_index_gives_this_machines_image_or_names_the_others(self):
        foreign = [self.layout.image(architecture="s390x"), self.layout.image(os="freebsd")]
        index = self.layout.index([*foreign, self.manifest])
        reference = registry().push(self.layout.tag(index), "many:1", "--all", "--preserve-digests")
        for spelling in (reference, f"{registry().host}/many@{index['digest']}"):
            self.assertEqual(self.machine.json("image", "pull", spelling)["id"], self.id)

        reference = registry().push(self.layout.tag(self.layout.index(foreign)), "many:2", "--all")
        refusal = self.machine.refusal("image", "pull", reference)
        self.assertIn(f"linux/s390x, freebsd/{self.layout.architecture}", refusal["message"])

    def test_logins_from_the_file_and_from_a_helper(self):
        machine, host = self.machine, registry().host
        reference = registry().push(self.image, "private:1")
        self.assertEqual(machine.refusal("image", "pull", f"{host}/private:2")["code"], "not_found")
        machine.log_in(host, "ada:hunter2")
        refusal = machine.refusal("image", "pull", reference)
        self.assertEqual(refusal["code"], "not_permitted")
        self.assertIn(".docker/config.json", refusal["message"])
        self.assertNotIn("hunter2", refusal["message"])

        answer = json.dumps(dict(zip(("Username", "Secret"), LOGIN.split(":"), strict=True)))
        helper = f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'\n"
        machine.write(machine.home / "bin/docker-credential-vault", helper, 0o755)
        machine.write(machine.home / "elsewhere/config.json", json.dumps({"credHelpers": {host: "vault"}}))
        machine.environment["DOCKER_CONFIG"] = str(machine.home / "elsewhere")
        self.assertEqual(machine.json("image", "pull", reference)["id"], self.id)

    def test_a_registry_with_tls_is_trusted_only_through_the_hosts_authorities(self):
        folder = self.layout.folder.parent
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        run(*new, "-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem", cwd=folder)
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        signed += ["-addext", "subjectAltName=IP:127.0.0.1"]
        run(*new, *signed, "-subj", "/CN=registry", "-keyout", "key", "-out", "pem", cwd=folder)
        secure = Registry(self.addCleanup, tls=(folder / "pem", folder / "key"))
        reference = secure.push(self.image, "secure:1")
        self.machine.log_in(secure.host)
        self.assertIn("SSL_CERT_FILE", self.machine.refusal("image", "pull", reference)["message"])
        self.machine.environment["SSL_CERT_FILE"] = str(folder / "ca.pem")
        self.assertEqual(self.machine.json("image", "pull", reference)["id"], self.id)
