/* For ./dev kernels: list_programs FOLDER [--full]
 * Writes each kernel to FOLDER as a driver would get it. Then prints the programs that other devices would build, as
 * "TARGET VARIANT SOURCE GROUP ARGUMENT_BYTES OPTIONS...". With --full it prints every program. */
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "dispatch/build.h"
#include "dispatch/coverage.h"
#include "io/path.h"
#include "ops/operations.h"
#include "runtime/sources.h"
#include "support/files.h"

static const clqi_traits targets[] = {
    {.info = {CLQ_DEVICE_GPU, .name = "sm_80", .vendor = "NVIDIA Corporation", .compute_units = 108,
              .exact_float = true, .fp64 = true},
     .max_work_group = 1024,
     .local_bytes = 48 << 10,
     .nvidia_sm = 80},
    {.info = {CLQ_DEVICE_GPU, .name = "gfx90a", .vendor = "Advanced Micro Devices, Inc.", .compute_units = 104,
              .exact_float = true, .fp64 = true},
     .max_work_group = 256,
     .local_bytes = 64 << 10,
     .is_amd_gpu = true},
    {.info = {CLQ_DEVICE_GPU, .name = "dg2", .compute_units = 512, .exact_float = true},
     .max_work_group = 1024,
     .local_bytes = 64 << 10},
    {.info = {CLQ_DEVICE_GPU, .name = "inexact", .compute_units = 8}, .max_work_group = 256, .local_bytes = 32 << 10},
    {.info = {CLQ_DEVICE_CPU, .name = "haswell", .compute_units = 2, .exact_float = true},
     .is_pocl_cpu = true,
     .avx2 = true},
    {.info = {CLQ_DEVICE_CPU, .name = "cascadelake", .compute_units = 2, .exact_float = true},
     .is_pocl_cpu = true,
     .avx2 = true,
     .avx512 = true,
     .avx512_vnni = true},
    {.info = {CLQ_DEVICE_CPU, .name = "aarch64", .compute_units = 2, .exact_float = true}, .is_pocl_cpu = true},
};

static void print_program(const clqi_traits *target, const clqi_operation *operation, const clqi_variant *variant,
                          uint32_t index, const uint32_t *tunables)
{
    clqi_case like = {0};
    clqi_text options = {0};
    clqi_launch_plan plan = {0};
    uint64_t group = 1;
    operation->program_case(index, &like);
    clqi_build_options(operation, variant, like.parameters, tunables, &options);
    variant->plan(like.parameters, target, tunables, &plan);
    for (const clqi_launch *launch = plan.launches; launch < plan.launches + CLQI_MAX_LAUNCHES; launch++)
        group = clqi_max(group, launch->group[0] * clqi_max(launch->group[1], 1) * clqi_max(launch->group[2], 1));
    printf("%s %s %s %u %zu %s\n", target->info.name, variant->name, variant->source, (unsigned)group,
           operation->argument_bytes, options.chars);
}

static void print_variant(const clqi_traits *target, const clqi_operation *operation, const clqi_variant *variant,
                          bool takes_all)
{
    uint32_t tunables[CLQI_MAX_TUNABLES];
    clqi_programs programs;
    for (size_t i = 0; i < CLQI_MAX_TUNABLES; i++)
        tunables[i] = variant->tunables[i].initial;
    clqi_programs_choose(operation, variant, takes_all, &programs);
    for (size_t i = 0; i < programs.count; i++)
        print_program(target, operation, variant, programs.indices[i], tunables);
}

static void write_flat_kernels(const char *folder)
{
    for (const clqi_kernel_source *source = clqi_kernel_sources; source->name; source++) {
        if (!clqi_path_has_suffix(source->name, ".cl"))
            continue;
        char *flat = NULL;
        assert_ok(clqi_kernel_source_flatten(source->name, source->text, &flat, &test_error));
        write_text(free_after_test(clqi_path_join(folder, source->name)), free_after_test(flat));
    }
}

int main(int count, char **arguments)
{
    assert_true(count > 1);
    write_flat_kernels(arguments[1]);
    const bool takes_all = count > 2 && strcmp(arguments[2], "--full") == 0;
    for (size_t row = 0; clqi_operation_at(row); row++) {
        const clqi_operation *operation = clqi_operation_at(row);
        for (const clqi_variant *variant = operation->variants;
             variant < operation->variants + operation->variant_count; variant++)
            for (const clqi_traits *target = targets; target < targets + CLQI_COUNT(targets); target++)
                if ((variant->prefers == CLQI_PREFERS_CPU) == target->is_pocl_cpu &&
                    (!variant->runs_on || variant->runs_on(target)))
                    print_variant(target, operation, variant, takes_all);
    }
    return fflush(stdout) != 0;
}
