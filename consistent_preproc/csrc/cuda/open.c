/* Opening with the kit's own copy of the kernel. Python reads kernel.ptx, and leaves this file out. */
#include "cp_cuda_internal.h"

cp_status cp_cuda_open(int device, cp_cuda **cuda) { return cp_cuda_open_with(device, cp_kernel_ptx, cuda); }
