/* Runs one variant's hard cases under Oclgrind, for ./dev kernels: simulate TRANSLATOR VARIANT [--full]
 *
 * Oclgrind's own compiler emits code that its uninitialised-value check misreads, so each program goes through the
 * shell command TRANSLATOR instead, which takes build options, reads source, and writes bitcode. The
 * variant "planted" has a race and an uninitialised value. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"
#include "dispatch/coverage.h"
#include "dispatch/execute.h"
#include "ops/operations.h"
#include "runtime/opencl_api.h"

static const char planted[] = "__kernel void planted(__global int *out) {\n"
                              "    __local int half_set[4];\n"
                              "    half_set[get_local_id(0) / 2] = 1;\n"
                              "    barrier(CLK_LOCAL_MEM_FENCE);\n"
                              "    out[0] = get_local_id(0);\n"
                              "    out[1 + get_local_id(0)] = half_set[get_local_id(0)];\n"
                              "}\n";

static const char *translator;
static unsigned char bitcode[1 << 24];
static size_t bitcode_bytes;
static cl_device_id simulator;

static cl_program CL_API_CALL create_from_bitcode(cl_context context, cl_uint count, const char **strings,
                                                  const size_t *lengths, cl_int *code)
{
    (void)count;
    (void)strings;
    (void)lengths;
    __typeof__(&clCreateProgramWithBinary) create;
    *(void **)&create = dlsym(RTLD_DEFAULT, "clCreateProgramWithBinary");
    return create(context, 1, &simulator, &bitcode_bytes, (const unsigned char *[]){bitcode}, NULL, code);
}

/* Oclgrind would give a new buffer the address of a released one, and with it the old record of what is initialised. */
static cl_int CL_API_CALL keep_forever(cl_mem memory)
{
    (void)memory;
    return CL_SUCCESS;
}

static bool translate(const char *text, const char *options, bool is_exact)
{
    const int output = memfd_create("bitcode", 0);
    char *command = NULL;
    if (output < 0 || asprintf(&command, "%s -DEXACT_FLOAT=%d %s >&%d", translator, is_exact, options, output) < 0)
        return false;
    FILE *input = popen(command, "w");
    free(command);
    const bool is_done = input && fputs(text, input) >= 0 && pclose(input) == 0;
    const ssize_t bytes = pread(output, bitcode, sizeof bitcode, 0);
    close(output);
    bitcode_bytes = (size_t)bytes;
    return is_done && bytes > 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(clqi_program_build) __real_clqi_program_build, __wrap_clqi_program_build;
__typeof__(clqi_execute) __real_clqi_execute, __wrap_clqi_execute;

clq_status __wrap_clqi_program_build(clqi_device *device, const char *text, const char *options, clqi_program **program,
                                     clq_error *error)
{
    if (!translate(text, options, device->traits.info.exact_float))
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "it could not be translated");
    simulator = device->id;
    device->cl.CreateProgramWithSource = create_from_bitcode;
    device->cl.ReleaseMemObject = keep_forever;
    return __real_clqi_program_build(device, text, options, program, error);
}

/* Scratch memory that an earlier case wrote would pass as initialised. */
clq_status __wrap_clqi_execute(const clqi_prepared *prepared, const clqi_data *data, double *seconds, clq_error *error)
{
    for (size_t i = 0; i < CLQI_COUNT(prepared->context->staging); i++) {
        clqi_memory_release(prepared->context->staging[i]);
        prepared->context->staging[i] = NULL;
    }
    return __real_clqi_execute(prepared, data, seconds, error);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static clq_status run_planted(clqi_device *device, clq_error *error)
{
    clqi_program *program;
    clqi_argument out = {0};
    CLQI_TRY(clqi_program_build(device, planted, "", &program, error));
    CLQI_TRY(clqi_memory_create(device, 5 * sizeof(int), &out.memory, error));
    return clqi_program_run(device, program, &(clqi_launch){"planted", {4}, {4}}, 1, &out, 1, NULL, error);
}

static clq_status run_variant(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                              bool takes_all, clq_error *error)
{
    /* The simulator computes as the host does, so it can pose as a CPU with no particular instructions. It says that
     * its division is inexact, which gives the other variants' emulation a turn. */
    clqi_traits *traits = &context->device->traits;
    if (variant->prefers == CLQI_PREFERS_CPU)
        traits->is_pocl_cpu = traits->info.exact_float = true;
    clqi_programs programs = {0};
    if (clqi_variant_runs(context, variant))
        clqi_programs_choose(operation, variant, takes_all, &programs);
    for (size_t i = 0; i < programs.count; i++) {
        clqi_case like = {0};
        clqi_build *build;
        operation->program_case(programs.indices[i], &like);
        CLQI_TRY(clqi_build_get(context, operation, variant, like.parameters, NULL, &build, error));
        if (build->failure.status != CLQ_OK)
            return CLQI_FAIL(error, CLQ_MISMATCH, "%s (built with %s)", build->failure.message, build->options.chars);
    }
    if (programs.count)
        printf("%zu programs\n", programs.count);
    else
        puts("needs a vendor's instructions");
    return CLQ_OK;
}

static clq_status run(const char *name, bool takes_all, clq_error *error)
{
    clq_context *context;
    CLQI_TRY(clq_context_create(NULL, &context, error));
    if (strcmp(context->info.platform, "Oclgrind") != 0)
        return CLQI_FAIL(error, CLQ_NO_DEVICE, "this is not running under Oclgrind");
    if (strcmp(name, "planted") == 0)
        return run_planted(context->device, error);
    clqi_text prefix = {0};
    const clqi_operation *operation;
    const clqi_variant *variant;
    clqi_text_append(&prefix, "%.*s", (int)strcspn(name, "."), name);
    CLQI_TRY(clqi_operation_find(prefix.chars, &operation, error));
    CLQI_TRY(clqi_variant_find(operation, name, &variant, error));
    return run_variant(context, operation, variant, takes_all, error);
}

int main(int count, char **arguments)
{
    clq_error error = {CLQ_INVALID_ARGUMENT, "usage: simulate TRANSLATOR VARIANT [--full]"};
    /* The translator cannot run with Oclgrind in it. */
    unsetenv("LD_PRELOAD");
    translator = arguments[count > 1];
    if (count > 2 && run(arguments[2], count > 3, &error) == CLQ_OK)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
