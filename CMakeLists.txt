# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#
# Assembles upstream rdma-core with the series and builds it. All of upstream's
# options work, and these; BASE and TOPIC may be in the environment instead:
#  -DBASE=65.0
#      The upstream release to build on; see buildlib/bases/. Without it, an
#      older base is used if the default one cannot be had.
#  -DTOPIC=fixes
#      Stop after this topic of the series; see buildlib/topics.
#  -DUNPATCHED=1
#      Build that release without the series, for comparison.
#  -DSANITIZE=1
#      Build with AddressSanitizer and with asserts; with the value "thread",
#      ThreadSanitizer.
#  -DSERIES_TREE=dir
#      Where the git work tree goes (default: src in the build folder).
#  -DBUILD_TESTING=1
#      Build the tests, which is the default unless a prefix is given.

cmake_minimum_required(VERSION 3.18.1 FATAL_ERROR)
project(rdma-core-lifecycle C)

if (PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  message(FATAL_ERROR "Build in a folder of its own: cmake -S . -B build")
endif()
if (PROJECT_BINARY_DIR MATCHES " ")
  message(FATAL_ERROR "Upstream cannot be built under a path with a space; "
    "use another folder than ${PROJECT_BINARY_DIR}")
endif()

set(BASE "$ENV{BASE}" CACHE STRING "Upstream release to build on")
set(SERIES_TREE "${PROJECT_BINARY_DIR}/src" CACHE PATH "Git work tree")
set(TOPIC "$ENV{TOPIC}" CACHE STRING "The last topic to apply (default: all)")
option(UNPATCHED "Build the release without the series")
set(SANITIZE OFF CACHE STRING "1 for AddressSanitizer and asserts, or thread")
if (IN_PLACE OR CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
  set(BUILD_TESTING ON CACHE BOOL "Build the tests")
else()
  set(BUILD_TESTING OFF CACHE BOOL "Build the tests")
endif()

if (NOT DEFINED ENV{LIFECYCLE_CACHE} AND NOT DEFINED LIFECYCLE_CACHE)
  set(LIFECYCLE_CACHE "${PROJECT_BINARY_DIR}/cache")
elseif (DEFINED ENV{LIFECYCLE_CACHE})
  set(LIFECYCLE_CACHE "$ENV{LIFECYCLE_CACHE}" CACHE PATH "Downloads" FORCE)
endif()

# Runs buildlib/series, and leaves what it printed in PRINTED.
function(series)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "LIFECYCLE_CACHE=${LIFECYCLE_CACHE}"
            "${PROJECT_SOURCE_DIR}/buildlib/series" ${ARGN}
    OUTPUT_VARIABLE PRINTED OUTPUT_STRIP_TRAILING_WHITESPACE
    RESULT_VARIABLE FAILED)
  if (FAILED)
    message(FATAL_ERROR "The series could not be checked out; see above.")
  endif()
  set(PRINTED "${PRINTED}" PARENT_SCOPE)
endfunction()

if (NOT BASE)
  series(choose)
  set_property(CACHE BASE PROPERTY VALUE "${PRINTED}")
endif()
set(CHECKOUT checkout --base "${BASE}" --tree "${SERIES_TREE}")
if (UNPATCHED)
  list(APPEND CHECKOUT --unpatched)
elseif (TOPIC)
  list(APPEND CHECKOUT --topic "${TOPIC}")
endif()
series(${CHECKOUT})

# A change to any file of the series checks it out again.
set(SERIES_FILES "buildlib/bases/${BASE}/source" "buildlib/bases/${BASE}/series")
file(STRINGS "buildlib/bases/${BASE}/series" PATCHES REGEX "^[^#]")
foreach(PATCH ${PATCHES})
  string(STRIP "${PATCH}" PATCH)
  file(STRINGS "${PATCH}" AMENDED REGEX "^Amends: ")
  if (AMENDED)
    list(APPEND SERIES_FILES "${PATCH}")
    string(REPLACE "Amends: " "" PATCH "${AMENDED}")
  endif()
  file(STRINGS "${PATCH}" ADDS REGEX "^Adds: ")
  list(TRANSFORM ADDS REPLACE "^Adds: " "")
  list(APPEND SERIES_FILES "${PATCH}" ${ADDS})
endforeach()
if (NOT UNPATCHED)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${SERIES_FILES})
endif()

if (SANITIZE)
  # No build type of CMake's own has optimisation without NDEBUG.
  set(CMAKE_BUILD_TYPE Debug CACHE STRING "" FORCE)
  set(SANITIZER address)
  if (SANITIZE STREQUAL thread)
    set(SANITIZER thread)
  endif()
  add_compile_options(-O1 -fsanitize=${SANITIZER} -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SANITIZER})
endif()

if (NOT IN_PLACE AND NOT CMAKE_INSTALL_PREFIX MATCHES "^/usr/?$")
  set(CMAKE_PROJECT_rdma-core_INCLUDE "${PROJECT_SOURCE_DIR}/buildlib/prefix.cmake")
endif()
# Debian's Cython and Python headers belong to this one, whatever PATH says.
if (EXISTS /usr/bin/python3)
  set(PYTHON_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "Python for pyverbs")
endif()

add_subdirectory("${SERIES_TREE}" upstream)
# GCC 14 warns of a correct strncpy() in upstream's umad.c, which fails -Werror.
if (TARGET ibumad-static AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  target_compile_options(ibumad-static PRIVATE -Wno-error=stringop-truncation)
endif()
foreach(DIR bin etc include lib python)
  file(CREATE_LINK "upstream/${DIR}" "${PROJECT_BINARY_DIR}/${DIR}" SYMBOLIC)
endforeach()

if (BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
