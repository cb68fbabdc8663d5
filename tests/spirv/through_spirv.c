// Preloaded into an OpenCL program, this builds its source by way of SPIR-V.
// The shell command $SPIRV_COMMAND turns $SPIRV_DIR/program.cl and $OPTIONS into $SPIRV_DIR/program.spv.

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define NOT_TRANSLATED 77

static char buffer[16 << 20];
static cl_program translated;

static FILE *open_file(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("SPIRV_DIR"), name);
    FILE *file = fopen(path, mode);
    if (!file) abort();
    return file;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void(CL_CALLBACK *notify)(cl_program, void *), void *data) {
    cl_context context;
    clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof context, &context, NULL);
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof buffer, buffer, NULL);
    FILE *source = open_file("program.cl", "w");
    fputs(buffer, source);
    fclose(source);

    setenv("OPTIONS", options ? options : "", 1);
    unsetenv("LD_PRELOAD");
    if (system(getenv("SPIRV_COMMAND")) != 0) exit(NOT_TRANSLATED);
    FILE *module = open_file("program.spv", "rb");
    size_t bytes = fread(buffer, 1, sizeof buffer, module);
    fclose(module);

    cl_int status;
    translated = clCreateProgramWithIL(context, buffer, bytes, &status);
    if (status != CL_SUCCESS) return status;
    status = REAL(clBuildProgram)(translated, count, devices, options, notify, data);
    if (status != CL_SUCCESS && count > 0) {
        clGetProgramBuildInfo(translated, devices[0], CL_PROGRAM_BUILD_LOG, sizeof buffer, buffer, NULL);
        fprintf(stderr, "%s\n", buffer);
    }
    return status;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    return REAL(clCreateKernel)(translated ? translated : program, name, status);
}
