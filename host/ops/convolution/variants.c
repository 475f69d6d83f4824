#include "ops/convolution/variants.h"

#include <math.h>

#include "base/size.h"
#include "base/stack.h"
#include "ops/convolution/packing.h"
#include "ops/convolution/problem.h"

enum {
    LEAST_TASK_PRODUCTS = 16 << 20,
    TASKS_PER_CORE = 16,
    /* In the time of reading a byte of weights from the last cache: */
    STAGING_COST = 2,
    PRODUCTS_PER_BYTE = 16,
    DEPTHWISE_TASKS_PER_CORE = 4,
    CPU_STACK_BYTES = 1 << 20, /* a block of patches lives there */
    FLOAT_TILE_ITEMS_PER_CORE = 2,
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
    const clqi_panel_shape widest = {.word_values = 4, .pads_segments = true};
    return is_tiled(parameters) && clqi_panels_depth(parameters, widest) <= CONV_CPU_MAX_DEPTH;
}

/* Each share of the pixels reads the weights again, and each share of the panels stages the input again. The cut makes
 * the sum of the two small, and gives every core as many equal tasks. */
static void plan_register_tile(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                               clqi_launch_plan *plan)
{
    (void)tunables;
    const clqi_conv *conv = parameters;
    const uint64_t cores = clqi_max(device->info.compute_units, 1), groups = (uint64_t)conv->groups;
    const uint64_t pixels = (uint64_t)clqi_conv_pixels(conv),
                   panels = clqi_divide_up((uint64_t)conv->group_outputs, 64);
    const uint64_t weights = (uint64_t)(conv->group_outputs * clqi_conv_depth(conv));
    const uint64_t worthwhile = clqi_multiply(clqi_multiply(weights, groups), pixels) / LEAST_TASK_PRODUCTS / cores;
    const uint64_t tasks = clqi_divide_up(cores * clqi_max(clqi_min(worthwhile, TASKS_PER_CORE), 1), groups);
    const uint64_t input = clqi_multiply(pixels * STAGING_COST, (uint64_t)conv->group_inputs);
    uint64_t across = 1, down = 1;
    double least_cost = INFINITY;
    for (uint64_t shares = 1; shares <= clqi_min(panels, tasks); shares++) {
        const uint64_t rows = clqi_min(clqi_divide_up(tasks, shares), clqi_divide_up(pixels, 6));
        const double unevenness =
            (double)(clqi_round_up(panels, shares) * clqi_round_up(shares * rows * groups, cores)) /
            (double)(panels * shares * rows * groups);
        const double cost = ((double)rows * (double)weights + (double)shares * (double)input +
                             (double)weights * (double)pixels / PRODUCTS_PER_BYTE) *
                            unevenness;
        if (cost < least_cost) {
            least_cost = cost;
            across = shares;
            down = rows;
        }
    }
    plan->launches[0] = (clqi_launch){"convolve", {across, down, groups}, {1, 1, 1}};
}

static bool is_cpu(const clqi_traits *device)
{
    return device->info.kind == CLQ_DEVICE_CPU || device->is_pocl_cpu;
}

static bool has_wide_vectors(const clqi_traits *device)
{
    return is_cpu(device) && (device->avx512 || device->vector_floats >= 16);
}

/* Each work-item has scratch memory for one block of patches. */
static void plan_float_tile(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                            clqi_launch_plan *plan)
{
    (void)tunables;
    const uint64_t items = clqi_max(device->info.compute_units, 1) * FLOAT_TILE_ITEMS_PER_CORE;
    const int depth = (int)clqi_conv_depth(parameters);
    plan->launches[0] = (clqi_launch){"convolve", {items}, {1}};
    plan->scratch_bytes = items * sizeof(float) * CONV_FLOAT_BLOCK_ROWS(depth) * CONV_FLOAT_ROW_STEP(depth);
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
DEFINE_PACKER(wide_panels, panels, ((clqi_panel_shape){64, 1, 64, true, false}));
DEFINE_PACKER(gpu_rows, panels, ((clqi_panel_shape){1, CONV_GPU_TILE_DEPTH, tunables[0], false, true}));
DEFINE_PACKER(plain_taps, depthwise, 0);
DEFINE_PACKER(avx512_taps, depthwise, 64);
DEFINE_PACKER(avx2_taps, depthwise, 32);

#define VNNI_OPTIONS "-DVECTOR_BYTES=64 -DVNNI=1"
#define AVX512_OPTIONS "-DVECTOR_BYTES=64 -DVNNI=0"
#define AVX2_OPTIONS "-DVECTOR_BYTES=32 -DVNNI=0"
/* With 128 registers, two work-groups fit on a multiprocessor. */
#define MMA_OPTIONS "-DDOT_NVIDIA -cl-nv-maxrregcount=128"

#define REGISTER_TILE(full_name, build_options, has_instructions, its_packer)                                      \
    {                                                                                                              \
        .name = (full_name), .source = "gemm/register_tile.cl", .options = (build_options),                        \
        .prefers = CLQI_PREFERS_CPU, .runs_on = (has_instructions), .accepts = fits_cpu_block,                     \
        .plan = plan_register_tile, .packer = (its_packer), .tunables = {{"BLOCK_ROWS", 192, {48, 96, 192, 384}}}, \
    }

#define FLOAT_TILE(full_name, build_options, suits, its_packer)                                                       \
    {                                                                                                                 \
        .name = (full_name), .source = "gemm/float_tile.cl", .options = (build_options), .prefers = CLQI_PREFERS_CPU, \
        .uses_scratch = true, .runs_on = (suits), .accepts = fits_cpu_block, .plan = plan_float_tile,                 \
        .packer = (its_packer),                                                                                       \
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
    FLOAT_TILE(operation ".float_tile_wide", "-DTILE_VECTORS=4", has_wide_vectors, &wide_panels),                \
    FLOAT_TILE(operation ".float_tile", "-DTILE_VECTORS=1", is_cpu, &portable_panels),                           \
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
