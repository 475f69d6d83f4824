/* The f32 matrix product. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(product_arguments) == sizeof(clqi_product), "layout");

enum {
    A,
    B,
    C
};
enum {
    BLOCK_DEPTH,
    BLOCK_COLUMNS
};

enum {
    /* With fewer rows than this, a work-item would spend too much of its time packing B. */
    LEAST_SHARE = 192,
    /* One recomputed element for this many costs about 1% of a CPU's time. */
    ELEMENTS_PER_SAMPLE = 1 << 17,
};

static void plan_register_tiles(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                                clqi_launch_plan *plan)
{
    const clqi_product *problem = parameters;
    const uint64_t cores = clqi_max(device->info.compute_units, 1);
    uint64_t down = clqi_min(cores, clqi_max((uint64_t)problem->rows / LEAST_SHARE, 1));
    while (cores % down)
        down--;
    const uint64_t across = clqi_min(cores / down, clqi_divide_up((uint64_t)problem->columns, 32));
    plan->launches[0] = (clqi_launch){"matmul", {across, down}, {1, 1}};
    plan->scratch_bytes = across * down * (tunables[BLOCK_COLUMNS] + 2ULL * PACKED_ROWS) *
                          (tunables[BLOCK_DEPTH] + PACKED_MARGIN) * sizeof(float);
}

static void plan_local_tiles(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                             clqi_launch_plan *plan)
{
    const clqi_product *problem = parameters;
    const uint64_t side = 64ULL * tunables[0];
    (void)device;
    plan->launches[0] = (clqi_launch){
        "matmul",
        {16 * clqi_divide_up((uint64_t)problem->columns, side), 16 * clqi_divide_up((uint64_t)problem->rows, side)},
        {16, 16}};
}

static void plan_elements(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    const clqi_product *problem = parameters;
    (void)tunables;
    plan->launches[0] = clqi_launch_grouped("matmul", problem->rows * problem->columns, device, 64);
}

static bool runs_avx512(const clqi_traits *device)
{
    return clqi_runs_vector_kernels(device) && (device->is_pocl_cpu ? device->avx512 : device->vector_floats >= 16);
}

#define REGISTER_TILE(name_, options_, runs_on_)                                                                  \
    {                                                                                                             \
        .name = (name_), .source = "matmul/register_tile.cl", .options = (options_), .prefers = CLQI_PREFERS_CPU, \
        .uses_scratch = true, .runs_on = (runs_on_), .plan = plan_register_tiles,                                 \
        .tunables = {{"BLOCK_DEPTH", 256, {128, 192, 256, 384}}, {"BLOCK_COLUMNS", 256, {192, 256, 512}}},        \
    }

static const clqi_variant variants[] = {
    REGISTER_TILE("matmul.register_tile_avx512", "-DVECTOR=16 -DTILE_ROWS=12", runs_avx512),
    REGISTER_TILE("matmul.register_tile", "-DVECTOR=8 -DTILE_ROWS=6", clqi_runs_vector_kernels),
    {
        .name = "matmul.local_tile",
        .source = "matmul/local_tile.cl",
        .prefers = CLQI_PREFERS_GPU,
        .runs_on = clqi_runs_large_work_groups,
        .plan = plan_local_tiles,
        .tunables = {{"QUADS", 1, {1, 2}}},
    },
    {.name = "matmul.portable", .source = "matmul/portable.cl", .plan = plan_elements},
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_product *p = parameters;
    operands[A] = clqi_matrix_operand("a", CLQI_READ, p->a, p->a_is_transposed ? p->depth : p->rows,
                                      p->a_is_transposed ? p->rows : p->depth, sizeof(float));
    operands[B] = clqi_matrix_operand("b", CLQI_READ, p->b, p->depth, p->columns, sizeof(float));
    operands[C] = clqi_matrix_operand("c", CLQI_READ_WRITE, p->c, p->rows, p->columns, sizeof(float));
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_product));
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_product *problem = parameters;
    float *c = data[C];
    for (int64_t row = 0; row < problem->rows; row++)
        for (int64_t column = 0; column < problem->columns; column++)
            c[clqi_index(problem->c, row, column)] = clqi_product_element(problem, data[A], data[B], c, row, column);
    return true;
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_matmul_operation, parameters, actual, expected, mismatch);
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_product *problem = parameters;
    for (int64_t turn = 0; turn <= problem->rows * problem->columns / ELEMENTS_PER_SAMPLE && turn < 16; turn++) {
        const int64_t row = clqi_pick_any(sampler, problem->rows);
        const int64_t column = clqi_pick_any(sampler, problem->columns);
        clqi_expect_float(sampler, C, clqi_index(problem->c, row, column),
                          clqi_product_element(problem, data[A], data[B], data[C], row, column));
    }
}

typedef struct shape {
    int64_t rows, columns, depth;
    bool a_is_transposed, subtracts, is_upper, runs_backwards;
    uint32_t pattern;
    int64_t margin; /* before and between the lines */
} shape;

static clqi_lines lines_of(int64_t lines, int64_t lanes, int64_t margin, bool is_backwards)
{
    const int64_t stride = lanes + margin;
    return is_backwards ? (clqi_lines){margin + (lines - 1) * stride, -stride} : (clqi_lines){margin, stride};
}

static bool make_case(shape s, clqi_case *result)
{
    const clqi_product problem = {
        .rows = s.rows,
        .columns = s.columns,
        .depth = s.depth,
        .a = s.a_is_transposed ? lines_of(s.depth, s.rows, s.margin, s.runs_backwards)
                               : lines_of(s.rows, s.depth, s.margin, false),
        .b = lines_of(s.depth, s.columns, s.margin, s.runs_backwards),
        .c = lines_of(s.rows, s.columns, s.margin, false),
        .a_is_transposed = s.a_is_transposed,
        .subtracts = s.subtracts,
        .is_upper = s.is_upper,
    };
    return clqi_make_case(result, &problem, sizeof problem, s.pattern, "%" PRId64 "x%" PRId64 "x%" PRId64 "%s%s",
                          s.rows, s.columns, s.depth, s.a_is_transposed ? "-transposed" : "",
                          s.is_upper ? "-upper" : "");
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){.rows = 16, .columns = 16, .depth = 16}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {
        {.rows = 1, .columns = 1, .depth = 1},
        {13, 35, 3, .subtracts = true, .pattern = CLQI_TINY, .margin = 1},
        {14, 33, 2, .a_is_transposed = true, .pattern = CLQI_WHOLE},
        {12, 32, 9, .pattern = CLQI_HUGE},
        {7, 3, 401, .a_is_transposed = true, .runs_backwards = true, .margin = 3},
        {2, 5, 11, .subtracts = true, .margin = 2},
        {130, 132, 1, .a_is_transposed = true, .is_upper = true},
        {20, 40, 17, .subtracts = true, .is_upper = true, .margin = 5},
        {2, 1100, 1, .margin = 1},
        {390, 2, 1, .a_is_transposed = true},
    };
    (void)like;
    return index < CLQI_COUNT(shapes) && make_case(shapes[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {
        {1024, 1024, 1024, .margin = 0},
        {1536, 1536, 1024, .a_is_transposed = true, .is_upper = true, .margin = 16},
    };
    return index < CLQI_COUNT(shapes) && make_case(shapes[index], result);
}

static clq_status requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    const uint64_t *sizes = request->size_count ? request->sizes : (const uint64_t[]){1024, 1024, 1024};
    if ((request->size_count && request->size_count != 3) || (sizes[0] | sizes[1] | sizes[2]) >> 20)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape of a matmul is ROWSxCOLUMNSxDEPTH, each under 2^20");
    make_case((shape){(int64_t)sizes[0], (int64_t)sizes[1], (int64_t)sizes[2], .margin = 0}, result);
    return CLQ_OK;
}

static void fill(const clqi_case *problem, void *const *data)
{
    clqi_fill_operands(&clqi_matmul_operation, problem, data);
}

static clqi_cost cost(const void *parameters)
{
    const clqi_product *p = parameters;
    const int64_t side = p->rows < p->columns ? p->rows : p->columns;
    const int64_t elements = p->is_upper ? side * p->columns - side * (side - 1) / 2 : p->rows * p->columns;
    return (clqi_cost){.bytes = (uint64_t)((p->rows + p->columns) * p->depth + 2 * elements) * sizeof(float),
                       .operations = (uint64_t)(2 * elements * p->depth)};
}

const clqi_operation clqi_matmul_operation = {
    .name = "matmul",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 3,
    .operands = describe_operands,
    .argument_bytes = sizeof(product_arguments),
    .arguments = fill_arguments,
    .reference = reference,
    .agrees = agrees,
    .foresee = foresee,
    .program_case = program_case,
    .hard_case = hard_case,
    .bench_case = bench_case,
    .requested_case = requested_case,
    .fill = fill,
    .cost = cost,
};
