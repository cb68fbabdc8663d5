// A CUDA driver with one GPU that refuses all PTX.
#include <string.h>

int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int *value) { *value = 64; return 0; }

int cuModuleLoadDataEx(void *module, const char *text, unsigned count, const int *options, char **values) {
    enum { ERROR_LOG = 5, INVALID_PTX = 218 };
    for (unsigned i = 0; i < count; i++)
        if (options[i] == ERROR_LOG) strcpy(values[i], "line 1: no");
    return INVALID_PTX;
}

#define IDLE(name) int name(void) { return 0; }
IDLE(cuInit) IDLE(cuGetErrorString) IDLE(cuDeviceGet) IDLE(cuDeviceGetName) IDLE(cuDeviceTotalMem_v2)
IDLE(cuDevicePrimaryCtxRetain) IDLE(cuCtxPushCurrent_v2) IDLE(cuCtxPopCurrent_v2) IDLE(cuMemAlloc_v2)
IDLE(cuMemFree_v2) IDLE(cuMemsetD32Async) IDLE(cuMemsetD8Async) IDLE(cuMemcpyHtoDAsync_v2) IDLE(cuMemcpyDtoHAsync_v2)
IDLE(cuMemcpyDtoDAsync_v2) IDLE(cuModuleUnload) IDLE(cuModuleGetFunction) IDLE(cuModuleGetGlobal_v2)
IDLE(cuFuncSetAttribute) IDLE(cuLaunchKernel) IDLE(cuStreamCreate) IDLE(cuStreamSynchronize) IDLE(cuEventCreate)
IDLE(cuEventRecord) IDLE(cuEventQuery) IDLE(cuEventSynchronize) IDLE(cuEventElapsedTime) IDLE(cuMemHostAlloc)
