/* An f32 matrix product: a work-item for each element.
 * Defined by: clqi_product_element(). */
#include "rounding/lines.h"

__kernel void matmul(__global const float *a, __global const float *b, __global float *c, product_arguments problem)
{
    const long row = get_global_id(0) / problem.columns, column = get_global_id(0) % problem.columns;
    if (row >= problem.rows || (problem.is_upper && column < row))
        return;
    float sum = c[index_in(problem.c, row, column)];
    for (long k = 0; k < problem.depth; k++) {
        const float left = a[problem.a_is_transposed ? index_in(problem.a, k, row) : index_in(problem.a, row, k)];
        sum = exact_fma(problem.subtracts ? negated(left) : left, b[index_in(problem.b, k, column)], sum);
    }
    c[index_in(problem.c, row, column)] = sum;
}
