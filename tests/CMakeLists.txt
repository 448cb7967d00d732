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
string(REGEX MATCH "^[0-9]+" BASE_MAJOR "${BASE}")
add_compile_definitions("T_BASE=${BASE_MAJOR}")
include_directories(lib "${PROJECT_BINARY_DIR}/upstream/include")
include(examples.cmake)

# The C files under a folder, less those that this build cannot compile.
function(find_sources OUT DIR)
  file(GLOB_RECURSE FOUND CONFIGURE_DEPENDS
    RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${DIR}/*.c")
  foreach(SOURCE ${FOUND})
    file(STRINGS "${SOURCE}" NEEDS REGEX "^ \\* Needs:.* series")
    if (UNPATCHED AND NEEDS)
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

# What the C tests need, without pyverbs and the man pages.
add_custom_target(test-programs)
add_dependencies(test-programs inject-eio)
list(LENGTH RDMA_PROVIDER_LIST COUNT)
math(EXPR COUNT "${COUNT} - 1")
foreach(INDEX RANGE 1 ${COUNT} 2)
  list(GET RDMA_PROVIDER_LIST ${INDEX} PROVIDER)
  add_dependencies(test-programs ${PROVIDER})
endforeach()

foreach(DIR guest host bench)
  find_sources(PROGRAMS ${DIR})
  foreach(SOURCE ${PROGRAMS})
    string(MAKE_C_IDENTIFIER "${SOURCE}" TARGET)
    get_filename_component(FOLDER "${SOURCE}" DIRECTORY)
    get_filename_component(NAME "${SOURCE}" NAME_WE)
    add_executable(${TARGET} "${SOURCE}")
    target_link_libraries(${TARGET} PRIVATE test-helpers)
    set_target_properties(${TARGET} PROPERTIES
      OUTPUT_NAME "${NAME}" RUNTIME_OUTPUT_DIRECTORY "${FOLDER}")
    add_dependencies(test-programs ${TARGET})
  endforeach()
endforeach()

foreach(SUITE host guest)
  add_test(NAME ${SUITE} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run"
    --build "${PROJECT_BINARY_DIR}" ${SUITE})
  set_tests_properties(${SUITE} PROPERTIES TIMEOUT 3600
    ENVIRONMENT "LIFECYCLE_CACHE=${LIFECYCLE_CACHE}")
endforeach()
