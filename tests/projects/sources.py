"""Fetches a project's source, once, with its registry's own client."""

import os
from pathlib import Path

from catalog import Project
from programs import BoardError, remove, run


def unpack(archive: Path, draft: Path) -> None:
    (draft / "source").mkdir()
    run("tar", "--extract", "--strip-components=1", "--file", archive, cwd=draft / "source")


def pypi(project: Project, draft: Path) -> None:
    wanted = f"{project.name}=={project.version}"
    run(
        "/usr/bin/python3",
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--no-binary",
        project.name,
        wanted,
        cwd=draft,
    )
    unpack(next(draft.glob("*.tar.gz")), draft)


def npm(project: Project, draft: Path) -> None:
    run("npm", "pack", f"{project.name}@{project.version}", cwd=draft)
    unpack(next(draft.glob("*.tgz")), draft)


def crates(project: Project, draft: Path) -> None:
    run("cargo", "init", "--vcs", "none", "--name", "fetcher", cwd=draft)
    run("cargo", "add", f"{project.name}@={project.version}", cwd=draft)
    run("cargo", "fetch", cwd=draft)
    unpack(next(Path.home().glob(f".cargo/registry/cache/*/{project.name}-{project.version}.crate")), draft)


def debian(project: Project, draft: Path) -> None:
    # A list of its own, with the machine's mirrors, since few machines list source packages.
    apt = Path.home() / "apt"
    settings = {
        "Dir::Etc::SourceList": apt / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": apt / "lists",
        "Dir::Cache": apt,
    }
    options = [f"--option={name}={value}" for name, value in settings.items()]
    if not (apt / "updated").exists():
        line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
        mirrors = run("apt-get", "indextargets", "--format", line, "Label: Debian", "Created-By: Packages")
        if not mirrors:
            raise BoardError("apt knows no mirror of Debian. On Debian, run `apt-get update`.")
        (apt / "lists/partial").mkdir(parents=True, exist_ok=True)
        (apt / "sources.list").write_text(mirrors)
        run("apt-get", *options, "update")
        (apt / "updated").touch()
    run("apt-get", *options, "source", "--download-only", f"{project.name}={project.version}", cwd=draft)
    run("dpkg-source", "--extract", next(draft.glob("*.dsc")), "source", cwd=draft)


REGISTRIES = {"pypi": pypi, "npm": npm, "crates": crates, "debian": debian}


def fetch(project: Project, cache: Path) -> Path:
    source = cache / "sources" / f"{project.name}-{project.version}"
    if not source.exists():
        draft = cache / "sources" / "draft"
        remove(draft)
        draft.mkdir(parents=True)
        REGISTRIES[project.registry](project, draft)
        (draft / "source").rename(source)
        remove(draft)
    return source
