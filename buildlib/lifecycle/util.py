# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Paths, errors and subprocess calls that every tool shares."""
import configparser
import fcntl
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import (Callable, Dict, Iterator, Mapping, NoReturn, Optional,
                    Union)

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ROOT / "build/packages"

Arg = Union[str, Path]


class Error(Exception):
    """A failure whose message names the cause and the cure."""


def cache_dir() -> Path:
    """Where downloads are kept."""
    path = Path(os.environ.get("LIFECYCLE_CACHE") or ROOT / "build/cache")
    path.mkdir(parents=True, exist_ok=True)
    return path.resolve()


def package_topic() -> str:
    """$TOPIC, if the packages are to have less than the whole series."""
    topic = os.environ.get("TOPIC", "")
    if topic not in ("", "fixes", "packaging", "sockets"):
        raise Error(f"TOPIC={topic} cannot be packaged, since a later topic "
                    "lists the new files; use fixes, packaging or none")
    return "" if topic == "sockets" else topic


def revision() -> str:
    return (ROOT / "buildlib/revision").read_text().strip()


def vendor_tag() -> str:
    """What marks a package's version as ours; the fixes alone sort lower."""
    return (f"lifecycle{revision()}"
            + ("~bugfixes" if package_topic() == "fixes" else ""))


def read_sections(path: Path) -> Dict[str, Dict[str, str]]:
    """The [sections] of a file of "key = value" lines, which may be absent."""
    parser = configparser.ConfigParser(interpolation=None, delimiters=["="])
    setattr(parser, "optionxform", str)
    try:
        parser.read(path, "utf-8-sig")
    except (configparser.Error, UnicodeError) as err:
        raise Error(f"{path} is damaged; restore it with git\n{err}") from None
    return {name: dict(parser[name]) for name in parser.sections()}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*argv: Arg, cwd: Optional[Path] = None, stdin: bytes = b"",
        env: Optional[Mapping[str, str]] = None) -> bytes:
    """Return a command's output, or raise Error with what it printed."""
    words = [str(arg) for arg in argv]
    try:
        done = subprocess.run(words, cwd=cwd, input=stdin, env=env,
                              capture_output=True)
    except FileNotFoundError as err:
        raise Error(f"{err.filename} was not found; ./build.sh installs or "
                    "lists the programs that it needs") from None
    if done.returncode:
        text = (done.stdout + done.stderr).decode(errors="replace").strip()
        raise Error(f"'{shlex.join(words)}' failed:\n{text}")
    return done.stdout


def show(*argv: Arg, cwd: Optional[Path] = None, name: str = "",
         env: Optional[Mapping[str, str]] = None) -> None:
    """Run a long command, whose output goes to the user."""
    words = [str(arg) for arg in argv]
    if subprocess.run(words, cwd=cwd, env=env,
                      stdin=subprocess.DEVNULL).returncode:
        raise Error(f"'{name or shlex.join(words)}' failed; see above")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep builds that share a folder from filling it at the same time."""
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (Error, PermissionError) as err:
        sys.exit(f"{Path(sys.argv[0]).name}: {err}")
    except KeyboardInterrupt:
        sys.exit(130)
