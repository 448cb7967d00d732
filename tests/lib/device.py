# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""device.sh's device, for the tests that are written in Python."""
import os
import subprocess
from pathlib import Path


def plug() -> str:
    """Add it, export it as device.sh does, and return its address."""
    os.environ["T_NAME"], os.environ["T_ADDRESS"] = subprocess.check_output(
        ["bash", "-ec", '. "$0"; plug >&2; echo "$T_NAME $T_ADDRESS"',
         Path(__file__).with_suffix(".sh")], text=True).split()
    return os.environ["T_ADDRESS"]
