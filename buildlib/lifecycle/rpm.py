# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A source RPM of the series, and a rebuild that checks its spec."""
import os
import re
import shutil
from pathlib import Path

from . import export
from .base import Base
from .util import PACKAGES, ROOT, Error, package_topic, run, show, vendor_tag


def replace_line(spec: str, pattern: str, new: str) -> str:
    spec, count = re.subn(f"(?m)^{pattern}$", new, spec)
    if count != 1:
        raise Error(f"upstream's spec has no single line like '{pattern}'; "
                    f"adapt {__file__} to it")
    return spec


def write_sources(base: Base, folder: Path) -> Path:
    """Write the tarball, the patches and a spec that applies them."""
    tarball = folder / f"rdma-core-{base.name}.tar.gz"
    base.copy_tarball(tarball)
    top = run("tar", "-tf", tarball).decode().split("/")[0]
    with export.assembled(base, package_topic()) as (git, start, tip):
        patches = export.format_patches(git, start, tip, folder)
        spec = git("show", f"{tip}:redhat/rdma-core.spec") + "\n"
    spec = replace_line(spec, r"Release: .*", rf"\g<0>.{vendor_tag()}")
    spec = replace_line(spec, r"Source: .*", r"\g<0>" + "".join(
        f"\nPatch{number}: {Path(path).name}"
        for number, path in enumerate(patches, 1)))
    spec = replace_line(spec, r"%setup", f"%autosetup -p1 -n {top}")
    (folder / "rdma-core.spec").write_text(spec)
    return folder / "rdma-core.spec"


def build(base: Base, source_only: bool = False) -> None:
    work = PACKAGES / f"work-{base.name}-rpm"
    shutil.rmtree(work, ignore_errors=True)
    (work / "SOURCES").mkdir(parents=True)
    rpmbuild = ["rpmbuild", "--define", f"_topdir {work}"]
    run(*rpmbuild, "-bs", write_sources(base, work / "SOURCES"))
    made = next(work.glob("SRPMS/*.src.rpm"))
    package = made.replace(PACKAGES / made.name)
    if not source_only:
        shutil.rmtree(work / "SOURCES")
        if Path("/etc/debian_version").exists():
            rpmbuild += ["--nodeps", "--load", f"{ROOT}/redhat/debian.macros"]
        show(*rpmbuild, "--rebuild", package,
             env={**os.environ, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        count = len(list(work.glob("RPMS/*/*.rpm")))
        print(f"The spec built {count} packages here, which were not kept")
    shutil.rmtree(work)
    print(f"The source RPM is {package}")
