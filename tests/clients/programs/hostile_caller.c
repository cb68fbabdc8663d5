// Builds and runs a kernel from a thread with a small stack, which traps on float exceptions and rounds up.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>

static const char *source = "kernel void k(global float *x) { x[0] = 1.0f / 0.0f; x[1] = 1.0f / 25; x[2] /= 0.25f; }";
static unsigned words[3] = {0, 0, 0x3f800000};

static void *work(void *unused) {
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT);
    int traps = fegetexcept();
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof words, words, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof words, words, 0, NULL, NULL);
    int is_kept = fegetround() == FE_UPWARD && fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT);
    printf("%x %x %x %s\n", words[0], words[1], words[2], is_kept ? "kept" : "changed");
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_KIB << 10);
    return pthread_create(&thread, &attributes, work, NULL) || pthread_join(thread, NULL);
}
