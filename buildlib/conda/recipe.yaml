# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# For rattler-build. './build.sh conda' puts the patched tree beside a copy of
# this file, and sets the variables.

package:
  name: rdma-core
  version: ${{ env.get("LIFECYCLE_BASE") }}

source:
  path: source
  use_gitignore: false

build:
  string: ${{ env.get("LIFECYCLE_TAG") }}
  number: ${{ env.get("LIFECYCLE_REVISION") | int }}
  script:
    # With /run, librdmacm finds the system's ibacm.
    - >-
      cmake -B out -GNinja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib
      -DCMAKE_INSTALL_RUNDIR=/run -DSYSUSERS_DIR="$PREFIX"/lib/sysusers.d
      -DNO_PYVERBS=1 -DENABLE_VALGRIND=0
    - cmake --build out --target install -j"$CPU_COUNT"

requirements:
  build:
    - ${{ compiler("c") }}
    # The oldest glibc that conda-forge's packages run on.
    - sysroot_${{ target_platform }} 2.17.*
    - cmake
    - docutils
    - ninja
    - pandoc
    - pkg-config
    - python
  host:
    - libnl
    - libudev
  run_exports:
    - rdma-core >=${{ env.get("LIFECYCLE_BASE") }}

about:
  summary: RDMA libraries and tools, with the lifecycle series
  license: GPL-2.0-only OR Linux-OpenIB
  license_file:
    - COPYING.md
    - COPYING.BSD_FB
    - COPYING.BSD_MIT
    - COPYING.GPL2
