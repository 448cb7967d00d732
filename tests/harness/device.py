# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Running the guest's C tests on one of this machine's own devices."""
import argparse
import subprocess
from pathlib import Path
from typing import Dict

from lifecycle.util import Error

DEVICES = Path("/sys/class/infiniband")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("on a real device, with no guest")
    group.add_argument("--device", metavar="NAME")
    group.add_argument("--address", metavar="IPV4", help="one that it has")
    group.add_argument("--unplug", metavar="COMMAND",
                       help="let tests remove it, in this way")
    group.add_argument("--replug", metavar="COMMAND",
                       help="return when it is back, with its address")
    group.add_argument("--removal-waits", action="store_true",
                       help="its driver cannot disassociate")


def settings(args: argparse.Namespace) -> Dict[str, str]:
    """What tells the tests to use the device; nothing without --device."""
    if not args.device:
        if args.address or args.unplug or args.replug or args.removal_waits:
            raise Error("these options need --device")
        return {}
    if not (DEVICES / args.device).is_dir():
        raise Error(f"there is no device {args.device} in {DEVICES}")
    if not args.address or bool(args.unplug) != bool(args.replug):
        raise Error("--device needs --address, and --unplug needs --replug")
    iwarp = "RNIC" in (DEVICES / args.device / "node_type").read_text()
    values = {"T_DEVICE": args.device, "T_ADDRESS": args.address,
              "T_DRIVER": "siw" if iwarp else "rxe",
              "T_UNPLUG": args.unplug, "T_REPLUG": args.replug,
              "T_WAITS": "1" if args.removal_waits else ""}
    return {key: value for key, value in values.items() if value}


def restore(env: Dict[str, str]) -> None:
    """Bring back a device that the last test left unplugged."""
    if "T_REPLUG" in env and not (DEVICES / env["T_DEVICE"]).exists():
        if subprocess.run(env["T_REPLUG"], shell=True).returncode:
            raise Error(f"'{env['T_REPLUG']}' failed")
