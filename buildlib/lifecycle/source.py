# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Getting upstream's files from a tarball, a folder or a URL, unverified."""
import os
import re
import shutil
import tempfile
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from .git import Git
from .util import Error, run

# Release tarballs add this folder to what the tag holds.
GENERATED = "buildlib/pandoc-prebuilt"
PATIENCE_SECONDS = 30


def unpack(tarball: Path, folder: Path) -> None:
    run("tar", "-xf", tarball, "-C", folder, "--strip-components=1",
        "--no-same-owner")


def download(url: str, folder: Path) -> None:
    if "@" in urlsplit(url).netloc:
        raise Error("a tarball's address cannot hold a password; download it")
    with tempfile.NamedTemporaryFile() as tarball:
        try:
            with urlopen(url, timeout=PATIENCE_SECONDS) as reply:
                shutil.copyfileobj(reply, tarball)
        except (OSError, HTTPException) as err:
            raise Error(str(err)) from None
        tarball.flush()
        unpack(Path(tarball.name), folder)


def clone(url: str, tag: str, folder: Path) -> None:
    # A server asks for a password when the repository has gone.
    run("git", "clone", "-q", "--depth=1", "-c", "core.autocrlf=false",
        "--branch", tag, "--", url, folder,
        env={**os.environ, "GIT_TERMINAL_PROMPT": "0",
             "GIT_HTTP_LOW_SPEED_LIMIT": "1",
             "GIT_HTTP_LOW_SPEED_TIME": str(PATIENCE_SECONDS)})


def import_from(address: str, tag: str, git: Git) -> str:
    """Store the files in git; return the id of their tree."""
    path = Path(address)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        folder.mkdir()
        if path.is_file():
            unpack(path, folder)
        elif (path / "CMakeLists.txt").exists():
            folder = path.resolve()
        elif re.fullmatch(r"\w+://[^?]*\.(tar\.\w+|tgz)(\?.*)?", address):
            download(address, folder)
        elif path.is_dir() or ":" in address:
            clone(address, tag, folder)
        else:
            raise Error("it does not exist")
        env = {"GIT_INDEX_FILE": f"{scratch}/index",
               "GIT_WORK_TREE": str(folder)}
        git.raw("add", "--force", "--all", stdin=b"", **env)
        git.raw("rm", "-rq", "--cached", "--force", "--ignore-unmatch",
                GENERATED, stdin=b"", **env)
        return git("write-tree", stdin=b"", **env)
