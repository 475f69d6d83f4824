#include "ops/rounding/matrix.h"

#include <string.h>

#include "base/size.h"

clq_status clqi_matrix_create(clq_context *context, int64_t lines, int64_t lanes, clqi_matrix *matrix, clq_error *error)
{
    /* An odd number of cache lines keeps a column from falling into a few of the cache's sets. */
    const uint64_t stride = clqi_round_up((uint64_t)lanes, CLQI_VECTOR_LANES) | CLQI_VECTOR_LANES;
    *matrix = (clqi_matrix){.lines = lines, .lanes = lanes, .stride = (int64_t)stride};
    return clq_buffer_create(context, clqi_multiply((uint64_t)lines, stride * sizeof(float)), &matrix->buffer, error);
}

void clqi_matrix_destroy(clqi_matrix *matrix)
{
    clq_buffer_destroy(matrix->buffer);
    *matrix = (clqi_matrix){0};
}

clq_status clqi_matrix_gather(clq_context *context, clqi_gathering problem, clqi_data source, const uint32_t *map,
                              const clqi_matrix *target, clq_error *error)
{
    problem.lines = target->lines;
    problem.lanes = target->lanes;
    problem.target = clqi_lines_from(target, 0, 0);
    const clqi_data data[] = {source, {.host = (void *)map}, {.host = (void *)map}, clqi_matrix_data(target)};
    return clqi_dispatch(context, &clqi_gather_operation, &problem, data, error);
}

clq_status clqi_matrix_create_zeros(clq_context *context, int64_t lines, int64_t lanes, clqi_matrix *matrix,
                                    clq_error *error)
{
    CLQI_TRY(clqi_matrix_create(context, lines, lanes, matrix, error));
    return clqi_matrix_gather(context, (clqi_gathering){.dtype = CLQ_F32}, (clqi_data){0}, NULL, matrix, error);
}

clq_status clqi_matrix_diagonal(clq_context *context, const clqi_matrix *matrix, float *diagonal, clq_error *error)
{
    const clqi_gathering problem = {matrix->lines, 1, 1, {0, matrix->stride + 1}, {0, 1}, .dtype = CLQ_F32};
    const clqi_data data[] = {clqi_matrix_data(matrix), {0}, {0}, {.host = diagonal}};
    memset(diagonal, 0, (size_t)matrix->lines * sizeof *diagonal);
    return clqi_dispatch(context, &clqi_gather_operation, &problem, data, error);
}

clq_status clqi_matrix_combine(clq_context *context, const clqi_matrix *left, float right_factor,
                               const clqi_matrix *right, const float *line_factors, const clqi_matrix *target,
                               bool *is_finite, clq_error *error)
{
    const clqi_combination problem = {
        .lines = target->lines,
        .lanes = target->lanes,
        .left = clqi_lines_from(left, 0, 0),
        .right = clqi_lines_from(right ? right : left, 0, 0),
        .target = clqi_lines_from(target, 0, 0),
        .left_factor = 1,
        .right_factor = right_factor,
        .left_dtype = CLQ_F32,
        .right_dtype = right ? CLQ_F32 : 0,
        .line_factor_dtype = line_factors ? CLQ_F32 : 0,
    };
    uint32_t not_finite = 0;
    const clqi_data data[] = {clqi_matrix_data(left),
                              {.buffer = right ? right->buffer : NULL},
                              {.host = (void *)line_factors},
                              clqi_matrix_data(target),
                              {.host = &not_finite}};
    CLQI_TRY(clqi_dispatch(context, &clqi_combine_operation, &problem, data, error));
    if (is_finite && not_finite)
        *is_finite = false;
    return CLQ_OK;
}

/* The lines that were finished last and have not yet reached the next ones, once `done` lines are finished. These
 * blocks are those of halving again and again, so most of the work is in a few deep products. */
static int64_t pending_lines(int64_t done)
{
    return done & -done;
}

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

clq_status clqi_matrix_factor(clq_context *context, const clqi_matrix *matrix, float least_pivot, bool *has_passed,
                              clq_error *error)
{
    const clqi_data whole = clqi_matrix_data(matrix);
    uint32_t has_failed = 0;
    for (int64_t done = 0; done < matrix->lines && !has_failed; done += CLQI_PANEL) {
        const int64_t left = matrix->lines - done, depth = pending_lines(done);
        const clqi_lines corner = clqi_lines_from(matrix, done, done);
        const clqi_product update = {
            .rows = lesser(depth, left),
            .columns = left,
            .depth = depth,
            .a = clqi_lines_from(matrix, done, done - depth),
            .b = clqi_lines_from(matrix, done - depth, done),
            .c = corner,
            .subtracts = true,
            .is_upper = true,
        };
        if (depth)
            CLQI_TRY(
                clqi_dispatch(context, &clqi_matmul_operation, &update, (clqi_data[]){whole, whole, whole}, error));
        const clqi_cholesky_panel panel = {left, lesser(CLQI_PANEL, left), corner, .least_pivot = least_pivot};
        const clqi_data data[] = {whole, {.host = &has_failed}};
        CLQI_TRY(clqi_dispatch(context, &clqi_cholesky_operation, &panel, data, error));
    }
    *has_passed = !has_failed;
    return CLQ_OK;
}

/* The sums run along the finished lines in the order that they were finished. */
static clq_status pass_on(const clqi_sweep *sweep, int64_t done, clq_error *error)
{
    const int64_t lines = sweep->sums->lines, depth = pending_lines(done), rows = lesser(depth, lines - done);
    const bool goes_up = sweep->direction > 0;
    const int64_t first_finished = goes_up ? done - depth : lines - 1 - (done - depth);
    const int64_t lowest_row = goes_up ? done : lines - done - rows;
    clqi_product product = {
        .rows = rows,
        .columns = sweep->sums->lanes,
        .depth = depth,
        .a = goes_up ? clqi_lines_from(sweep->factor, lowest_row, first_finished)
                     : clqi_lines_from(sweep->factor, first_finished, lowest_row),
        .b = clqi_lines_from(sweep->finished, first_finished, 0),
        .c = clqi_lines_from(sweep->sums, lowest_row, 0),
        .a_is_transposed = !goes_up,
        .subtracts = sweep->subtracts,
    };
    product.a.stride *= sweep->direction;
    product.b.stride *= sweep->direction;
    const clqi_data data[] = {clqi_matrix_data(sweep->factor), clqi_matrix_data(sweep->finished),
                              clqi_matrix_data(sweep->sums)};
    return clqi_dispatch(sweep->context, &clqi_matmul_operation, &product, data, error);
}

static clq_status sweep_panels(const clqi_sweep *sweep, clq_error *error)
{
    const int64_t lines = sweep->sums->lines;
    for (int64_t done = 0; done < lines; done += CLQI_PANEL) {
        if (done && sweep->factor->stride)
            CLQI_TRY(pass_on(sweep, done, error));
        CLQI_TRY(sweep->finish_panel(sweep, sweep->direction > 0 ? done : lines - 1 - done,
                                     lesser(CLQI_PANEL, lines - done), error));
    }
    return CLQ_OK;
}

clq_status clqi_sweep_lines(const clqi_sweep *sweep, clq_error *error)
{
    clqi_defer_waits(sweep->context);
    return clqi_finish_deferred(sweep->context, sweep_panels(sweep, error), error);
}

static clq_status substitute_panel(const clqi_sweep *sweep, int64_t first_line, int64_t count, clq_error *error)
{
    const clqi_substitution problem = {
        first_line, count, sweep->sums->lanes, sweep->direction, sweep->factor->stride, sweep->sums->stride,
    };
    const clqi_data data[] = {clqi_matrix_data(sweep->factor), clqi_matrix_data(sweep->sums)};
    return clqi_dispatch(sweep->context, &clqi_substitute_operation, &problem, data, error);
}

clq_status clqi_matrix_solve(clq_context *context, const clqi_matrix *factor, int64_t direction,
                             const clqi_matrix *values, clq_error *error)
{
    return clqi_sweep_lines(&(clqi_sweep){context, factor, values, values, direction, true, substitute_panel, NULL},
                            error);
}
