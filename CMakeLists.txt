cmake_minimum_required(VERSION 3.18)
project(plait LANGUAGES CXX)

set(PLAIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as thread or address,undefined")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/plait/*.cpp)
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${sources})

target_compile_features(_core PRIVATE cxx_std_20)
target_include_directories(_core PRIVATE src/plait)
target_link_libraries(_core PRIVATE Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})

# Fused multiply-adds would give other bits on other instruction sets. Floating-point flags and
# errno are never read, and saying so lets loops with conditions be vectorised.
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                     -ffp-contract=off -fno-trapping-math -fno-math-errno)

# The same routines are built for each instruction set, and one is chosen at run time.
set(vector src/plait/ops/backends/cpu/native/vector)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE ${vector}/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE ${vector}/avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mavx512dq)
endif()

if(PLAIT_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${PLAIT_SANITIZE} -fno-sanitize-recover=all -g -O1)
  target_link_options(_core PRIVATE -fsanitize=${PLAIT_SANITIZE})
  # With a check on each of their temporaries, these take minutes to compile. Arrays stay checked.
  set_property(SOURCE ${vector}/baseline.cpp ${vector}/avx2.cpp ${vector}/avx512.cpp APPEND
               PROPERTY COMPILE_OPTIONS -O2 -g1 -fno-sanitize-address-use-after-scope
               -fno-sanitize=null,alignment,pointer-overflow,object-size,bounds,nonnull-attribute)
endif()

install(TARGETS _core LIBRARY DESTINATION plait)
