/* What a work-item reads again and again in a panel: the factor's coefficients, and its own finished lines. On a GPU
 * they are staged in local memory; elsewhere they stay where they are, in cache.
 * Options: IS_STAGED, and with it WORK_GROUP. */
#include "rounding/lines.h"

/* A coefficient is at i * per_line + k * per_finished, and finished line k at k * stride. */
typedef struct panel {
    __global const float *corner;
    long per_line, per_finished;
    __global float *lines;
    long stride;
    __local float *staged;
} panel;

#if IS_STAGED

#define STAGED_FLOATS (PANEL_LINES * (PANEL_LINES + WORK_GROUP))
#define OWN_LINE(k) (PANEL_LINES * PANEL_LINES + (k)*WORK_GROUP + get_local_id(0))

/* Every work-item of the group must call it. */
INLINE_WITH_BARRIER void stage_panel(panel work, int count)
{
    for (int at = (int)get_local_id(0); at < count * PANEL_LINES; at += WORK_GROUP) {
        const int i = at / PANEL_LINES, k = at % PANEL_LINES;
        if (k <= i)
            work.staged[at] = work.corner[i * work.per_line + k * work.per_finished];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float coefficient(panel work, int i, int k)
{
    return work.staged[i * PANEL_LINES + k];
}

INLINE lane_float finished_line(panel work, int k)
{
    return work.staged[OWN_LINE(k)];
}

/* A line that is not final serves only the lines after it. */
INLINE void finish_line(panel work, int k, lane_float value, bool is_final)
{
    work.staged[OWN_LINE(k)] = value;
    if (is_final)
        work.lines[k * work.stride] = value;
}

#else

#define STAGED_FLOATS 1

INLINE void stage_panel(panel work, int count)
{
}

INLINE float coefficient(panel work, int i, int k)
{
    return work.corner[i * work.per_line + k * work.per_finished];
}

INLINE lane_float finished_line(panel work, int k)
{
    return FLOATS_AT(work.lines + k * work.stride);
}

INLINE void finish_line(panel work, int k, lane_float value, bool is_final)
{
    FLOATS_AT(work.lines + k * work.stride) = value;
}

#endif

/* Adds to `sum` the lines before line i, each times its coefficient, whose sign `flip` may turn. */
INLINE lane_float add_finished_lines(panel work, int i, lane_float sum, uint flip)
{
    for (int k = 0; k < i; k++)
        sum = exact_fma(splat(as_float(as_uint(coefficient(work, i, k)) ^ flip)), finished_line(work, k), sum);
    return sum;
}
