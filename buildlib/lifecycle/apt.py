# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Debian's archive, reached through the machine's own mirror."""
import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import List

from .util import Error, run

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def mirror() -> str:
    if not shutil.which("apt-get"):
        raise Error("this system has no apt-get")
    uris = run("apt-get", "indextargets", "--format", "$(REPO_URI)",
               "Origin: Debian", "Label: Debian").split()
    if not uris:
        raise Error("apt knows no Debian mirror (on Debian, run "
                    "'apt-get update' first)")
    return uris[0].decode()


def address(suite: str) -> str:
    """Where a suite is looked for, in words for a message."""
    try:
        return f"Debian {suite}, at {mirror()}"
    except Error:
        return f"Debian {suite}"


def private_state(state: Path, suites: List[str],
                  kind: str = "deb-src") -> List[str]:
    """Fetch signed indexes; return the options that select them."""
    (state / "lists/partial").mkdir(parents=True)
    (state / "cache/archives/partial").mkdir(parents=True)
    uri = mirror()
    (state / "sources.list").write_text("".join(
        f"{kind} [signed-by={KEYRING}] {uri} {suite} main\n"
        for suite in suites))
    options = [f"-oDir::Etc::SourceList={state}/sources.list",
               "-oDir::Etc::SourceParts=-",
               f"-oDir::State::Lists={state}/lists",
               "-oDir::State::status=/dev/null",
               f"-oDir::Cache={state}/cache"]
    run("apt-get", *options, "update", "--error-on=any")
    return options


def fetch_source(suites: List[str], digest: str, target: Path,
                 part: str = "--tar-only") -> None:
    """Download the file of rdma-core's source package that has this hash."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        options = private_state(state, suites)
        records = run("apt-cache", *options, "showsrc", "--only-source",
                      "rdma-core").decode().split("\n\n")
        versions = [line.split()[1] for record in records if digest in record
                    for line in record.splitlines()
                    if line.startswith("Version:")]
        if not versions:
            raise Error(f"Debian ({', '.join(suites)}) no longer has a file "
                        f"with SHA-256 {digest}")
        run("apt-get", *options, "source", "--only-source", part,
            "--download-only", f"rdma-core={versions[0]}", cwd=state)
        for path in state.glob("rdma-core_*"):
            if sha256(path) == digest:
                shutil.move(str(path), target)
                return
        raise Error(f"apt fetched no file with SHA-256 {digest}")
