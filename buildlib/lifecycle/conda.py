# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A conda package of the series, under the name of conda-forge's."""
import json
import os
import shutil
from pathlib import Path
from typing import Any, Dict

from . import export
from .base import Base
from .util import (PACKAGES, ROOT, Arg, Error, cache_dir, package_topic,
                   revision, run, say, show, vendor_tag)

CHANNEL = PACKAGES / "conda"


def build_string() -> str:
    return vendor_tag().replace("~", "_")


def micromamba(command: str, prefix: Path, *args: Arg) -> None:
    """Change an environment, with conda-forge as the last channel."""
    if not shutil.which("micromamba"):
        raise Error("install micromamba, which fetches from conda-forge")
    run("micromamba", command, "-yq", "-p", prefix, "--override-channels",
        *args, "-c", "conda-forge")


def installed(prefix: Path, name: str) -> Dict[str, Any]:
    """An environment's record of a package."""
    record: Dict[str, Any] = json.loads(
        next(prefix.glob(f"conda-meta/{name}-[0-9]*.json")).read_text())
    return record


def add_to_channel(rattler: Path, package: Path) -> None:
    """Index anew: an old index keeps the checksum of a replaced package."""
    for other in CHANNEL.glob("*/*.conda"):
        if other.name != package.name:
            shutil.copy(other, package.parent)
    shutil.rmtree(CHANNEL, ignore_errors=True)
    run(rattler, "publish", "--to", CHANNEL.as_uri(),
        *package.parent.glob("*.conda"))
    for each in CHANNEL.glob("*/*.conda"):
        each.chmod(0o644)


def build(base: Base) -> None:
    tools = cache_dir() / "rattler-build"
    if not (tools / "complete").exists():
        say(f"Installing rattler-build in {tools}")
        shutil.rmtree(tools, ignore_errors=True)
        micromamba("create", tools, "rattler-build")
        (tools / "complete").touch()
    # Wherever micromamba's configuration says that conda-forge is.
    forge = installed(tools, "rattler-build")["url"].rsplit("/", 2)[0]

    work = PACKAGES / f"work-{base.name}-conda"
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(ROOT / "buildlib/conda", work / "recipe")
    with export.assembled(base, package_topic()) as (git, _, tip):
        run("tar", "-x", "-C", work / "recipe",
            stdin=git.raw("archive", "--prefix=source/", tip))
    rattler = tools / "bin/rattler-build"
    show(rattler, "build", "--recipe", work / "recipe/recipe.yaml",
         "--channel", forge, "--output-dir", work / "out",
         "--no-include-recipe", name="rattler-build",
         env={**os.environ, "PATH": f"{tools}/bin:{os.environ['PATH']}",
              "LIFECYCLE_BASE": base.name, "LIFECYCLE_TAG": build_string(),
              "LIFECYCLE_REVISION": revision()})
    add_to_channel(rattler, next(work.glob("out/*/*.conda")))
    shutil.rmtree(work)
    print(f"rdma-core={base.name}={build_string()} is in the channel "
          f"{CHANNEL}")
