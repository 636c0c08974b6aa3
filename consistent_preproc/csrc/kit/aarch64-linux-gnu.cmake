# Cross-compiles for a 64-bit ARM board: cmake -S . -B build -DCMAKE_TOOLCHAIN_FILE=aarch64-linux-gnu.cmake
#
# The compilers are those of Debian's and Ubuntu's g++-aarch64-linux-gnu. A program needs a glibc that is no older than
# the one it was linked with, so for an older board add -DCMAKE_SYSROOT=FOLDER, or -DCMAKE_EXE_LINKER_FLAGS=-static.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# With this, ctest runs verify_golden on this machine.
find_program(QEMU_AARCH64 NAMES qemu-aarch64 qemu-aarch64-static NO_CMAKE_FIND_ROOT_PATH)
if(QEMU_AARCH64)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${QEMU_AARCH64} -L /usr/aarch64-linux-gnu)
endif()
