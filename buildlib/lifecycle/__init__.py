# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""The tools behind build.sh, buildlib/series and buildlib/guest."""
