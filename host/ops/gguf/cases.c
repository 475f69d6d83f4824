#include "ops/gguf/cases.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "ops/gguf/describe.h"

enum {
    BENCH_ROWS = 2048,
    BENCH_COLUMNS = 4096,
    MAX_TYPES = 32,
};

static const clq_dtype dtypes[] = {CLQ_BF16, CLQ_F16, CLQ_F32};

static void make_case(clqi_gguf_problem problem, clqi_gguf_pattern pattern, uint64_t seed, clqi_case *result)
{
    _Static_assert(sizeof problem <= CLQI_MAX_PARAMETER_BYTES, "parameters");
    *result = (clqi_case){.seed = seed, .pattern = pattern};
    memcpy(result->parameters, &problem, sizeof problem);
    clqi_text_append(&result->name, "%s-%s-%" PRIu64 "x%" PRIu64, problem.type->info.scheme,
                     clq_dtype_name(problem.dtype), problem.rows, problem.columns);
}

static bool share_a_program(const clqi_gguf_type *a, const clqi_gguf_type *b)
{
    return a->levels == b->levels && a->has_minimum == b->has_minimum;
}

/* The dtypes take turns, as every program has the same code for loading and storing. */
bool clqi_gguf_program_case(uint32_t index, clqi_case *result)
{
    static const char *const schemes[] = {"Q4_K", "Q6_K", "IQ4_XS", "gguf-nvfp4"};
    if (index >= CLQI_COUNT(schemes))
        return false;
    const clqi_gguf_problem problem = {clqi_gguf_type_named(schemes[index]), dtypes[index % CLQI_COUNT(dtypes)],
                                       .rows = 4, .columns = 256};
    make_case(problem, CLQI_GGUF_GAUSSIAN, 0, result);
    return true;
}

/* Each type of the program gets a few hard blocks. The first, which has the shortest, also gets enough to fill more
 * than a batch or a work-group, and a value to refuse. */
bool clqi_gguf_hard_case(const void *like, uint32_t index, clqi_case *result)
{
    const clqi_gguf_problem *wanted = like;
    bool is_first = true;
    for (size_t row = 0; clqi_gguf_type_at(row); row++) {
        const clqi_gguf_type *type = clqi_gguf_type_at(row);
        if (!share_a_program(type, wanted->type))
            continue;
        const uint64_t length = type->info.block_values;
        const clqi_gguf_problem problems[] = {
            {type, wanted->dtype, .rows = length == 256 ? 1 : 2, .columns = 2 * length, .has_importances = true},
            {type, wanted->dtype, .rows = 22, .columns = 3 * length},
            {type, wanted->dtype, .rows = 2, .columns = length},
        };
        const uint32_t count = is_first ? CLQI_COUNT(problems) : 1;
        if (index < count) {
            make_case(problems[index], index == 2 ? CLQI_GGUF_REFUSED : CLQI_GGUF_HARD, 3 * row + index, result);
            return true;
        }
        index -= count;
        is_first = false;
    }
    return false;
}

clq_status clqi_gguf_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    if (request->size_count != 0 && request->size_count != 2)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape of a tensor to quantize is ROWSxCOLUMNS");
    if (request->dtype > CLQ_BF16)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the dtype must be f32, f16 or bf16");
    const char *names[MAX_TYPES] = {0};
    for (size_t i = 0; i < MAX_TYPES && clq_gguf_type_at(i); i++)
        names[i] = clq_gguf_type_at(i)->scheme;
    size_t row;
    CLQI_TRY(clqi_parse_name("GGUF type", request->scheme ? request->scheme : "Q4_K", names, MAX_TYPES, &row, error));
    clq_tensor values = {
        .dtype = request->dtype ? request->dtype : CLQ_BF16, .rank = 2, .shape = {BENCH_ROWS, BENCH_COLUMNS}};
    memcpy(values.shape, request->sizes, request->size_count * sizeof *request->sizes);
    clqi_gguf_problem problem;
    clq_quantized parts;
    CLQI_TRY(clqi_gguf_describe(&values, CLQ_QUANTIZE_OPTIONS(.scheme = names[row]), &problem, &parts, error));
    problem.has_importances = true;
    make_case(problem, CLQI_GGUF_GAUSSIAN, 0, result);
    return CLQ_OK;
}

bool clqi_gguf_bench_case(uint32_t index, clqi_case *result)
{
    static const char *const schemes[] = {"Q4_K", "Q6_K", "IQ4_XS"};
    return index < CLQI_COUNT(schemes) &&
           clqi_gguf_requested_case(&(clqi_request){.scheme = schemes[index]}, result, NULL) == CLQ_OK;
}
