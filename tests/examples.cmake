# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#
# Makes the C under EXAMPLE in a man page available to tests, as
# "examples/NAME.h".

function(extract_example PAGE)
  if (TOPIC AND NOT EXISTS "${PAGE}")
    return()
  endif()
  get_filename_component(NAME "${PAGE}" NAME_WE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PAGE}")
  file(READ "${PAGE}" TEXT)
  if (TEXT MATCHES "# EXAMPLE[^`]*```c\n([^`]*)```")
    file(GENERATE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/examples/${NAME}.h"
      CONTENT "${CMAKE_MATCH_1}")
  elseif (NOT TOPIC)
    message(FATAL_ERROR "${PAGE} has no C under EXAMPLE")
  endif()
endfunction()

if (NOT UNPATCHED)
  foreach(PAGE rdma_acceptor.1 rdma_device_removal.7 rdma_init_qp_attr.3
      rdma_move_qp.3 rdma_receive_id.3 rdma_send_id.3)
    extract_example("${SERIES_TREE}/librdmacm/man/${PAGE}.md")
  endforeach()
  extract_example("${SERIES_TREE}/libibverbs/man/ibv_create_device_monitor.3.md")
  extract_example("${SERIES_TREE}/libibverbs/man/ibv_persist_mr.3.md")
  include_directories("${CMAKE_CURRENT_BINARY_DIR}")
endif()
