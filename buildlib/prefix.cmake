# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#
# Keeps an install inside its prefix, and lets it run there with no library
# path. It is read at the start of upstream's project.

# GNUInstallDirs would make these /etc/opt/NAME and /var/opt/NAME.
if (CMAKE_INSTALL_PREFIX MATCHES "^/opt/")
  set(CMAKE_INSTALL_SYSCONFDIR "${CMAKE_INSTALL_PREFIX}/etc" CACHE PATH
    "Read-only single-machine data")
  set(CMAKE_INSTALL_LOCALSTATEDIR "${CMAKE_INSTALL_PREFIX}/var" CACHE PATH
    "Modifiable single-machine data")
endif()
# pyverbs goes where the interpreter looks only if that is under the prefix.
if (NOT CMAKE_INSTALL_PREFIX MATCHES "^/usr/local/?$")
  set(CMAKE_INSTALL_PYTHON_ARCH_LIB "lib/python3/dist-packages" CACHE STRING
    "Location for architecture specific python libraries")
endif()
# Upstream's default for this one folder ignores the prefix.
set(SYSUSERS_DIR "lib/sysusers.d" CACHE PATH
  "Location for systemd sysusers.d files")

include(GNUInstallDirs)
list(APPEND CMAKE_INSTALL_RPATH "${CMAKE_INSTALL_FULL_LIBDIR}")
# For the programs that link through pkg-config.
set(PC_RPATH "-Wl,-rpath,\${libdir}")
