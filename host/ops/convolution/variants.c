#include "ops/convolution/variants.h"

#include "base/size.h"
#include "base/stack.h"
#include "ops/convolution/packing.h"
#include "ops/convolution/problem.h"

enum {
    LEAST_TASK_ROWS = 48,     /* fewer do not pay for reading the weights */
    LEAST_TASK_COLUMNS = 256, /* fewer do not pay for gathering the patches */
    TASKS_PER_CORE = 32,
    DEPTHWISE_TASKS_PER_CORE = 8,
    CPU_STACK_BYTES = 1 << 20, /* a block of patches lives there */
    FEW_ROWS = 4,
    GPU_TILE_LOCAL_BYTES = 32 << 10,
    PER_ITEM_GROUP = 64,
};

static bool has_stack(void)
{
    return clqi_default_stack_bytes() >= CPU_STACK_BYTES;
}

static bool has_vnni(const clqi_traits *device)
{
    return device->avx512_vnni && has_stack();
}

static bool has_avx512(const clqi_traits *device)
{
    return device->avx512 && has_stack();
}

static bool has_avx2(const clqi_traits *device)
{
    return device->avx2 && has_stack();
}

static bool fits_tiles(const clqi_traits *device)
{
    return device->max_work_group >= CONV_GPU_GROUP && device->local_bytes >= GPU_TILE_LOCAL_BYTES;
}

static bool has_mma(const clqi_traits *device)
{
    return device->nvidia_sm >= 80;
}

static bool has_dp4a(const clqi_traits *device)
{
    return device->nvidia_sm >= 61;
}

/* The kernel asks the compiler whether this chip has the instruction. */
static bool is_amd_gpu(const clqi_traits *device)
{
    return device->is_amd_gpu;
}

static bool is_depthwise(const void *parameters)
{
    return clqi_conv_is_depthwise(parameters);
}

static bool is_small_depthwise(const void *parameters)
{
    return is_depthwise(parameters) && clqi_conv_depth(parameters) <= CONV_CPU_MAX_TAPS;
}

static bool is_tiled(const void *parameters)
{
    return !is_depthwise(parameters);
}

static bool fits_cpu_block(const void *parameters)
{
    const clqi_conv *conv = parameters;
    const uint64_t segment = clqi_round_up((uint64_t)(conv->x.kernel * conv->group_inputs), 4);
    return is_tiled(conv) && (uint64_t)conv->y.kernel * segment <= CONV_CPU_MAX_DEPTH;
}

/* Work is split by pixels where there are enough, because splitting by panels gathers each patch again. */
static void plan_register_tile(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                               clqi_launch_plan *plan)
{
    (void)tunables;
    const clqi_conv *conv = parameters;
    const uint64_t cores = clqi_max(device->info.compute_units, 1), groups = (uint64_t)conv->groups;
    const uint64_t most = clqi_divide_up(cores * TASKS_PER_CORE, groups);
    uint64_t down = clqi_max(clqi_min((uint64_t)clqi_conv_pixels(conv) / LEAST_TASK_ROWS, most), 1);
    down -= down > cores ? down % cores : 0;
    const uint64_t columns = (uint64_t)conv->group_outputs;
    const uint64_t to_fill_cores = clqi_min(clqi_divide_up(2 * cores, down * groups), clqi_divide_up(columns, 64));
    const uint64_t across = clqi_max(to_fill_cores, clqi_min(most / down, columns / LEAST_TASK_COLUMNS));
    plan->launches[0] = (clqi_launch){"convolve", {across, down, groups}, {1, 1, 1}};
}

static void plan_depthwise_runs(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                                clqi_launch_plan *plan)
{
    (void)parameters;
    (void)tunables;
    plan->launches[0] =
        (clqi_launch){"convolve", {clqi_max(device->info.compute_units, 1) * DEPTHWISE_TASKS_PER_CORE}, {1}};
}

static void plan_gpu_tiles(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                           clqi_launch_plan *plan)
{
    (void)device;
    const clqi_conv *conv = parameters;
    const uint64_t pixels = (uint64_t)clqi_conv_pixels(conv);
    const uint64_t columns = (uint64_t)conv->groups * clqi_round_up((uint64_t)conv->group_outputs, tunables[0]);
    if (pixels <= FEW_ROWS)
        plan->launches[0] = (clqi_launch){"convolve_few_rows",
                                          {pixels * CONV_GPU_GROUP, columns * CONV_GPU_ROW_LANES / CONV_GPU_GROUP},
                                          {CONV_GPU_GROUP, 1}};
    else
        plan->launches[0] =
            (clqi_launch){"convolve",
                          {clqi_divide_up(pixels, CONV_GPU_TILE_ROWS) * CONV_GPU_GROUP, columns / tunables[0]},
                          {CONV_GPU_GROUP, 1}};
}

static void plan_depthwise_items(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                                 clqi_launch_plan *plan)
{
    const clqi_conv *conv = parameters;
    const uint64_t items = (uint64_t)clqi_conv_pixels(conv) * clqi_divide_up((uint64_t)conv->groups, 16);
    plan->launches[0] = (clqi_launch){"convolve", {items}, {clqi_min(tunables[0], device->max_work_group)}};
}

static void plan_portable(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    (void)tunables;
    const clqi_conv *conv = parameters;
    const uint64_t panels = (uint64_t)conv->groups * clqi_divide_up((uint64_t)conv->group_outputs, 16);
    plan->launches[0] = (clqi_launch){
        "convolve", {(uint64_t)clqi_conv_pixels(conv), panels}, {clqi_min(PER_ITEM_GROUP, device->max_work_group), 1}};
}

/* `kind` is panels or depthwise, and `layout` is that kind's second argument. */
#define DEFINE_PACKER(name, kind, layout)                                                                      \
    static uint64_t name##_bytes(const void *parameters, const uint32_t *tunables)                             \
    {                                                                                                          \
        (void)tunables;                                                                                        \
        return clqi_##kind##_bytes(parameters, layout);                                                        \
    }                                                                                                          \
    static void name##_pack(const void *parameters, const uint32_t *tunables, void *const *data, void *packed) \
    {                                                                                                          \
        (void)tunables;                                                                                        \
        clqi_##kind##_pack(parameters, layout, data[CLQI_CONV_LAYER], packed);                                 \
    }                                                                                                          \
    static const clqi_packer name = {CLQI_CONV_LAYER, name##_bytes, name##_pack}

DEFINE_PACKER(vnni_panels, panels, ((clqi_panel_shape){64, 4, 64, true, false}));
DEFINE_PACKER(avx512_panels, panels, ((clqi_panel_shape){64, 2, 64, true, false}));
DEFINE_PACKER(avx2_panels, panels, ((clqi_panel_shape){16, 2, 16, true, false}));
DEFINE_PACKER(portable_panels, panels, ((clqi_panel_shape){16, 1, 16, true, false}));
DEFINE_PACKER(gpu_rows, panels, ((clqi_panel_shape){1, CONV_GPU_TILE_DEPTH, tunables[0], false, true}));
DEFINE_PACKER(plain_taps, depthwise, 0);
DEFINE_PACKER(avx512_taps, depthwise, 64);
DEFINE_PACKER(avx2_taps, depthwise, 32);

#define VNNI_OPTIONS "-DVECTOR_BYTES=64 -DVNNI=1"
#define AVX512_OPTIONS "-DVECTOR_BYTES=64 -DVNNI=0"
#define AVX2_OPTIONS "-DVECTOR_BYTES=32 -DVNNI=0"
/* With 128 registers, two work-groups fit on a multiprocessor. */
#define MMA_OPTIONS "-DDOT_NVIDIA -cl-nv-maxrregcount=128"

#define REGISTER_TILE(full_name, build_options, has_instructions, its_packer)                                \
    {                                                                                                        \
        .name = (full_name), .source = "gemm/register_tile.cl", .options = (build_options),                  \
        .prefers = CLQI_PREFERS_CPU, .runs_on = (has_instructions), .accepts = fits_cpu_block,               \
        .plan = plan_register_tile, .packer = (its_packer), .tunables = {{"BLOCK_ROWS", 96, {48, 96, 192}}}, \
    }

#define GPU_TILE(full_name, its_source, build_options, has_instructions, columns)                             \
    {                                                                                                         \
        .name = (full_name), .source = (its_source), .options = (build_options), .prefers = CLQI_PREFERS_GPU, \
        .alignment = 16, .runs_on = (has_instructions), .accepts = is_tiled, .plan = plan_gpu_tiles,          \
        .packer = &gpu_rows, .tunables = {{"TILE_COLUMNS", (columns), {64, 128}}},                            \
    }

#define DEPTHWISE_RUNS(full_name, build_options, has_instructions, its_packer)                     \
    {                                                                                              \
        .name = (full_name), .source = "conv/depthwise_x86.cl", .options = (build_options),        \
        .prefers = CLQI_PREFERS_CPU, .runs_on = (has_instructions), .accepts = is_small_depthwise, \
        .plan = plan_depthwise_runs, .packer = (its_packer),                                       \
    }

/* A convolution is the same GEMM behind another gather. The stand-in is there to be tested, and is never preferred. */
// clang-format off
#define GEMM_VARIANTS(operation, mma_columns)                                                                    \
    REGISTER_TILE(operation ".avx512_vnni", VNNI_OPTIONS, has_vnni, &vnni_panels),                               \
    REGISTER_TILE(operation ".avx512", AVX512_OPTIONS, has_avx512, &avx512_panels),                              \
    REGISTER_TILE(operation ".avx2", AVX2_OPTIONS, has_avx2, &avx2_panels),                                      \
    GPU_TILE(operation ".tensor_core", "gemm/tensor_core.cl", MMA_OPTIONS, has_mma, mma_columns),             \
    GPU_TILE(operation ".local_tile_dp4a", "gemm/local_tile.cl", "-DDOT_NVIDIA", has_dp4a, 64),                  \
    GPU_TILE(operation ".local_tile_sdot4", "gemm/local_tile.cl", "-DDOT_AMD", is_amd_gpu, 64),                   \
    GPU_TILE(operation ".local_tile", "gemm/local_tile.cl", NULL, fits_tiles, 64),                               \
    GPU_TILE(operation ".tensor_core_stand_in", "gemm/tensor_core.cl", "-DMATRIX_STAND_IN", fits_tiles,          \
             mma_columns),                                                                                       \
    {.name = operation ".portable", .source = "gemm/portable.cl", .plan = plan_portable, .packer = &portable_panels}
// clang-format on

const clqi_variant clqi_gemm_variants[] = {GEMM_VARIANTS("gemm", 128)};

const clqi_variant clqi_conv_variants[] = {
    DEPTHWISE_RUNS("conv.depthwise_avx512_vnni", VNNI_OPTIONS, has_vnni, &avx512_taps),
    DEPTHWISE_RUNS("conv.depthwise_avx512", AVX512_OPTIONS, has_avx512, &avx512_taps),
    DEPTHWISE_RUNS("conv.depthwise_avx2", AVX2_OPTIONS, has_avx2, &avx2_taps),
    {
        .name = "conv.depthwise_per_item",
        .source = "conv/depthwise_per_item.cl",
        .alignment = 16,
        .accepts = is_depthwise,
        .plan = plan_depthwise_items,
        .packer = &plain_taps,
        .tunables = {{"WORK_GROUP", 128, {64, 128, 256}}},
    },
    GEMM_VARIANTS("conv", 64),
};
