cmake_minimum_required(VERSION 3.18)
project(nearkin LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "Nearkin needs a C++ compiler (g++ or clang++) and found none.")
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A library apart from the bindings, which nanobind compiles for size.
add_library(engine STATIC
  filter/column.cpp
  filter/facets.cpp
  filter/filter.cpp
  filter/instants.cpp
  filter/matcher.cpp
  filter/postings.cpp
  filter/selected_rows.cpp
  kernels/dispatch.cpp
  kernels/portable.cpp
  model/centres.cpp
  model/codebooks.cpp
  model/matrix.cpp
  model/model.cpp
  search/diversity.cpp
  search/exact.cpp
  search/fusion.cpp
  search/occupied_lists.cpp
  search/plan.cpp
  search/probe.cpp
  search/router.cpp
  search/scanner.cpp
  search/stopping.cpp
  sparse/corpus.cpp
  sparse/field.cpp
  sparse/invert.cpp
  sparse/max_score.cpp
  sparse/plan.cpp
  storage/codes.cpp
  storage/pages.cpp
  storage/texts.cpp
  text/numbered_words.cpp
  text/words.cpp
  training/beam.cpp
  training/hartigan.cpp
  training/kmeans.cpp)
target_include_directories(engine PUBLIC .)
target_compile_options(engine PRIVATE -O3 -Wall -Wextra -fno-math-errno)

# Only these files may use newer instructions; dispatch.cpp asks the CPU before calling them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(engine PRIVATE kernels/avx2.cpp kernels/avx512.cpp)
  set_source_files_properties(kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(kernels/avx512.cpp PROPERTIES COMPILE_OPTIONS
    "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vbmi;-mavx512vnni;-mfma;-mf16c")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(engine PRIVATE kernels/neon.cpp)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_native bindings.cpp filter/bindings.cpp model/bindings.cpp
  search/bindings.cpp sparse/bindings.cpp storage/bindings.cpp training/bindings.cpp text/bindings.cpp)
target_link_libraries(_native PRIVATE engine)

install(TARGETS _native LIBRARY DESTINATION nearkin)
install(DIRECTORY ../../alembic/ DESTINATION nearkin/migrations PATTERN __pycache__ EXCLUDE)
