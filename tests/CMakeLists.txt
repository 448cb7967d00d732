# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#
# Every C file under guest/, host/ and bench/ is a program, and every one under
# lib/ a helper. tests/run finds and runs them; see Documentation/testing.md.

if (NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-UNDEBUG)
endif()
add_compile_options(-std=gnu11 -Wall -Wextra -Wshadow -Wno-unused-parameter
  -Wno-sign-compare -Wno-missing-field-initializers -Werror)
add_compile_definitions(_GNU_SOURCE "T_UNPATCHED=$<BOOL:${UNPATCHED}>")
# As the libraries have it, so that tests interpose the calls that those make.
if (CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
endif()
string(REGEX MATCH "^[0-9]+" BASE_MAJOR "${BASE}")
add_compile_definitions("T_BASE=${BASE_MAJOR}" T_TOPIC="${TOPIC}")
include_directories(lib "${PROJECT_BINARY_DIR}/upstream/include")
include(examples.cmake)

file(STRINGS "${PROJECT_SOURCE_DIR}/buildlib/topics" TOPICS REGEX "^\\[.*\\]$")
list(TRANSFORM TOPICS REPLACE "^.(.*).$" "\\1")

# Whether this build stops before the topic that a file's "Topic:" line names.
# Without that line, the file needs the whole series.
function(lacks_topic OUT SOURCE)
  file(STRINGS "${SOURCE}" FIRST REGEX "^ \\* Topic: ")
  string(REPLACE " * Topic: " "" FIRST "${FIRST}")
  if (NOT FIRST)
    list(GET TOPICS -1 FIRST)
  endif()
  list(FIND TOPICS "${FIRST}" NEEDED)
  list(FIND TOPICS "${TOPIC}" BUILT)
  if (NEEDED EQUAL -1)
    message(FATAL_ERROR "${SOURCE}: buildlib/topics has no topic ${FIRST}")
  elseif (TOPIC AND BUILT LESS NEEDED)
    set(${OUT} TRUE PARENT_SCOPE)
  else()
    set(${OUT} FALSE PARENT_SCOPE)
  endif()
endfunction()

# The C files under a folder, less those that this build cannot compile.
function(find_sources OUT DIR)
  file(GLOB_RECURSE FOUND CONFIGURE_DEPENDS
    RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${DIR}/*.c")
  foreach(SOURCE ${FOUND})
    file(STRINGS "${SOURCE}" NEEDS REGEX "^ \\* Needs:.* series")
    lacks_topic(TOO_EARLY "${SOURCE}")
    if (SOURCE MATCHES "^(lib|guest/compat)/" AND NOT NEEDS)
      set(TOO_EARLY FALSE)
    endif()
    if (TOO_EARLY OR (UNPATCHED AND NEEDS))
      list(REMOVE_ITEM FOUND "${SOURCE}")
    endif()
  endforeach()
  set(${OUT} ${FOUND} PARENT_SCOPE)
endfunction()

find_sources(HELPERS lib)
add_library(test-helpers STATIC ${HELPERS})
target_link_libraries(test-helpers PUBLIC
  -Wl,--as-needed rdmacm ibverbs mlx5 pthread ${CMAKE_DL_LIBS})

# For programs that are not ours: buildlib/guest --inject-eio preloads it.
add_library(inject-eio MODULE lib/inject.c)
target_compile_definitions(inject-eio PRIVATE T_PRELOAD)

add_custom_target(demo-programs)
if (TARGET rdma_prefork)
  add_dependencies(demo-programs rdma_prefork inject-eio)
endif()
# What the tests in guest/compat/ need.
add_custom_target(compat-programs)
add_dependencies(compat-programs rspreload)
# What the C tests need, without pyverbs and the man pages.
add_custom_target(test-programs)
add_dependencies(test-programs inject-eio rspreload)
if (TARGET rdma_prefork)
  add_dependencies(test-programs rdma_prefork ibv_shareinfo)
endif()
list(LENGTH RDMA_PROVIDER_LIST COUNT)
math(EXPR COUNT "${COUNT} - 1")
foreach(INDEX RANGE 1 ${COUNT} 2)
  list(GET RDMA_PROVIDER_LIST ${INDEX} PROVIDER)
  add_dependencies(test-programs ${PROVIDER})
  if (PROVIDER MATCHES "^(rxe|siw)-")
    add_dependencies(compat-programs ${PROVIDER})
    add_dependencies(demo-programs ${PROVIDER})
  endif()
endforeach()

foreach(DIR guest host bench)
  find_sources(PROGRAMS ${DIR})
  foreach(SOURCE ${PROGRAMS})
    string(MAKE_C_IDENTIFIER "${SOURCE}" TARGET)
    get_filename_component(FOLDER "${SOURCE}" DIRECTORY)
    get_filename_component(NAME "${SOURCE}" NAME_WE)
    add_executable(${TARGET} "${SOURCE}")
    target_link_libraries(${TARGET} PRIVATE test-helpers)
    if (DIR STREQUAL host)
      target_include_directories(${TARGET} PRIVATE "${SERIES_TREE}")
    endif()
    set_target_properties(${TARGET} PROPERTIES
      OUTPUT_NAME "${NAME}" RUNTIME_OUTPUT_DIRECTORY "${FOLDER}")
    add_dependencies(test-programs ${TARGET})
    if (FOLDER MATCHES "^guest/compat")
      add_dependencies(compat-programs ${TARGET})
    endif()
  endforeach()
endforeach()

# guest/dropin/differential.py runs the base's binary on both builds.
if (UNPATCHED)
  file(GLOB CALLS CONFIGURE_DEPENDS differential/*.c)
  add_executable(differential ${CALLS})
  target_link_libraries(differential PRIVATE test-helpers)
  # host/dropin/abi.sh compares every library.
  add_dependencies(test-programs differential ibnetdisc)
endif()

foreach(SUITE host guest)
  add_test(NAME ${SUITE} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run"
    --build "${PROJECT_BINARY_DIR}" ${SUITE})
  set_tests_properties(${SUITE} PROPERTIES TIMEOUT 3600
    ENVIRONMENT "LIFECYCLE_CACHE=${LIFECYCLE_CACHE}")
endforeach()
