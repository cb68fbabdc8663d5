// Runs y = a * x + y through the OpenCL C API: cc examples/saxpy.c -lOpenCL -o saxpy && ./saxpy

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *source =
    "kernel void saxpy(global float *y, global const float *x, float a) {\n"
    "    size_t i = get_global_id(0);\n"
    "    y[i] += a * x[i];\n"
    "}\n";

static void check(cl_int status, const char *step) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with error %d\n", step, status);
        exit(1);
    }
}

static cl_device_id find_device(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    check(clGetPlatformIDs(16, platforms, &count), "Listing the platforms");
    for (cl_uint i = 0; i < count && i < 16; i++) {
        char name[256] = "";
        cl_device_id device;
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (strcmp(name, "Quadrille") == 0) {
            check(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL), "Finding the device");
            return device;
        }
    }
    fprintf(stderr, "No platform is named Quadrille: see `quadrille doctor`\n");
    exit(1);
}

int main(void) {
    cl_int status;
    cl_device_id device = find_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "Creating the context");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "Creating the queue");

    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "Creating the program");
    if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) {
        static char log[1 << 16];
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        fputs(log, stderr);
        return 1;
    }
    cl_kernel kernel = clCreateKernel(program, "saxpy", &status);
    check(status, "Creating the kernel");

    float x[] = {1, 2, 3, 4}, y[] = {10, 10, 10, 10}, a = 0.5f;
    size_t items = sizeof y / sizeof *y;
    cl_mem x_buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, &status);
    check(status, "Creating x");
    cl_mem y_buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof y, y, &status);
    check(status, "Creating y");

    check(clSetKernelArg(kernel, 0, sizeof y_buffer, &y_buffer), "Setting y");
    check(clSetKernelArg(kernel, 1, sizeof x_buffer, &x_buffer), "Setting x");
    check(clSetKernelArg(kernel, 2, sizeof a, &a), "Setting a");
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL), "Launching");
    check(clEnqueueReadBuffer(queue, y_buffer, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL), "Reading y");
    printf("y = %g %g %g %g\n", y[0], y[1], y[2], y[3]);

    clReleaseMemObject(x_buffer);
    clReleaseMemObject(y_buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}
