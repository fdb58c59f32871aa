# librdmapool alone, for FetchContent and add_subdirectory. It has the targets that
# find_package(rdmapool) gives. The server, the tests and installation are the Makefile's.
cmake_minimum_required(VERSION 3.16)

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_CURRENT_BINARY_DIR)
  message(FATAL_ERROR "Building here would overwrite the Makefile; use cmake -B FOLDER")
endif()

function(rdmapool_read_setting result makefile name)
  file(STRINGS "${CMAKE_CURRENT_SOURCE_DIR}/${makefile}" line REGEX "^${name} := ")
  string(REPLACE "${name} := " "" value "${line}")
  set(${result} "${value}" PARENT_SCOPE)
endfunction()
rdmapool_read_setting(version mk/config.mk VERSION)
rdmapool_read_setting(abi mk/library.mk POOL_ABI)

set(user_has_cxx "${CMAKE_CXX_COMPILER_LOADED}")
project(rdmapool VERSION ${version} LANGUAGES CXX)
set(library "${PROJECT_SOURCE_DIR}/src/rdma")

find_path(RDMAPOOL_VERBS_INCLUDE_DIR infiniband/verbs.h)
find_library(RDMAPOOL_VERBS_LIBRARY ibverbs)
if(NOT RDMAPOOL_VERBS_INCLUDE_DIR OR NOT RDMAPOOL_VERBS_LIBRARY)
  message(FATAL_ERROR "librdmapool needs libibverbs; install libibverbs-dev or rdma-core-devel")
endif()
find_path(RDMAPOOL_JEMALLOC_INCLUDE_DIR jemalloc/jemalloc.h)
find_library(RDMAPOOL_JEMALLOC_LIBRARY jemalloc)

# Inside another project, only what that project links is built.
if(NOT PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

function(rdmapool_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE "${library}/include" "${RDMAPOOL_VERBS_INCLUDE_DIR}")
  target_compile_options(${target} PRIVATE
    -pthread -fno-semantic-interposition "-iquote${PROJECT_SOURCE_DIR}/src"
    # The library needs these, whatever the project around it has chosen for its own code.
    -fexceptions -frtti -fvisibility=default)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# The version script is made as in mk/library.mk. With -S, this object is the assembly that it reads.
rdmapool_add_objects(rdmapool_layout "${library}/package/layout.cc")
target_compile_options(rdmapool_layout PRIVATE -S -w -fno-access-control -fno-lto)
set(exports "${PROJECT_BINARY_DIR}/exports.map")
add_custom_command(OUTPUT "${exports}"
  COMMAND bash "${PROJECT_SOURCE_DIR}/mk/version-script" $<TARGET_OBJECTS:rdmapool_layout> > "${exports}"
  DEPENDS rdmapool_layout $<TARGET_OBJECTS:rdmapool_layout> mk/version-script
    "${library}/package/exports.map" "${library}/package/released_layout.txt"
  VERBATIM)
add_custom_target(rdmapool_exports DEPENDS "${exports}")

function(rdmapool_add_shared target objects)
  add_library(${target} SHARED $<TARGET_OBJECTS:${objects}>)
  add_dependencies(${target} rdmapool_exports)
  # Never unloaded, because threads run the library's code as they exit.
  target_link_options(${target} PRIVATE
    -pthread "LINKER:-z,nodelete,-Bsymbolic-functions,--version-script=${exports}")
  set_target_properties(${target} PROPERTIES
    VERSION ${version} SOVERSION ${abi} LINK_DEPENDS "${exports}")
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${library}/*.cc")
file(GLOB_RECURSE package_sources "${library}/package/*.cc")
file(GLOB_RECURSE jemalloc_sources CONFIGURE_DEPENDS "${library}/jemalloc/*.cc")
list(REMOVE_ITEM sources ${package_sources} ${jemalloc_sources})
rdmapool_add_objects(rdmapool_objects ${sources})

rdmapool_add_shared(rdmapool_shared rdmapool_objects)
add_library(rdmapool_archive STATIC $<TARGET_OBJECTS:rdmapool_objects>)
set_target_properties(rdmapool_shared rdmapool_archive PROPERTIES OUTPUT_NAME rdmapool)
target_link_libraries(rdmapool_shared PUBLIC "${RDMAPOOL_VERBS_LIBRARY}")

# Linked by its path, since a project that has only C cannot link a static C++ target.
add_library(rdmapool_static INTERFACE)
add_dependencies(rdmapool_static rdmapool_archive)
target_link_libraries(rdmapool_static INTERFACE
  $<TARGET_FILE:rdmapool_archive> "${RDMAPOOL_VERBS_LIBRARY}" stdc++ m pthread)

foreach(target rdmapool_shared rdmapool_static)
  target_include_directories(${target} SYSTEM INTERFACE
    "${library}/include" "${RDMAPOOL_VERBS_INCLUDE_DIR}")
  if(user_has_cxx)
    target_compile_features(${target} INTERFACE cxx_std_20)
  endif()
endforeach()
add_library(rdmapool::rdmapool ALIAS rdmapool_shared)
add_library(rdmapool::static ALIAS rdmapool_static)

if(RDMAPOOL_JEMALLOC_INCLUDE_DIR AND RDMAPOOL_JEMALLOC_LIBRARY)
  rdmapool_add_objects(rdmapool_addon_objects ${jemalloc_sources})
  target_include_directories(rdmapool_addon_objects PRIVATE "${RDMAPOOL_JEMALLOC_INCLUDE_DIR}")
  rdmapool_add_shared(rdmapool_addon rdmapool_addon_objects)
  set_target_properties(rdmapool_addon PROPERTIES OUTPUT_NAME rdmapool-jemalloc)
  target_link_libraries(rdmapool_addon PRIVATE rdmapool_shared "${RDMAPOOL_JEMALLOC_LIBRARY}")

  # A program calls nothing in the add-on, so the linker must be told to keep it.
  add_library(rdmapool_jemalloc INTERFACE)
  target_link_libraries(rdmapool_jemalloc INTERFACE
    -Wl,--push-state,--no-as-needed rdmapool_addon -Wl,--pop-state rdmapool_shared)
  add_library(rdmapool::jemalloc ALIAS rdmapool_jemalloc)
endif()
