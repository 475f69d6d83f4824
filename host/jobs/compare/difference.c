#include "jobs/compare/difference.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "reference/floats.h"
#include "reference/minifloat.h"

enum {
    CHUNK = 1024,
};

bool clqi_dtype_is_numeric(clqi_stored_dtype dtype)
{
    const char *name = clqi_stored_dtype_name(dtype);
    return strchr("BIU", name[0]) || dtype == CLQI_STORED_F8_E4M3 ||
           (name[0] == 'F' && clqi_stored_dtype_bits(dtype) >= 16);
}

static size_t width_of(clqi_stored_dtype dtype)
{
    return clqi_dtype_is_numeric(dtype) ? clqi_stored_dtype_bits(dtype) / 8 : 1;
}

static double value_at(const clqi_run *run, size_t width, uint64_t index)
{
    const clq_dtype native = clqi_stored_dtype_native(run->dtype);
    if (clqi_dtype_is_float(native))
        return clqi_load_float(run->data, native, index);
    if (run->dtype == CLQI_STORED_F64)
        return ((const double *)run->data)[index];
    uint64_t bits = 0;
    memcpy(&bits, (const char *)run->data + index * width, width);
    if (run->dtype == CLQI_STORED_F8_E4M3)
        return clqi_minifloat_decode(&clqi_e4m3, (uint32_t)bits);
    const uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return clqi_stored_dtype_name(run->dtype)[0] == 'I' ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
}

static bool are_equal(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static void note_difference(clqi_difference *difference, uint64_t index, double a, double b)
{
    if (difference->differing++ == 0) {
        difference->first = difference->count + index;
        difference->first_values[0] = a;
        difference->first_values[1] = b;
    }
    difference->differs_without_bound |= !isfinite(a) || !isfinite(b);
}

static void add_any(clqi_difference *difference, const clqi_run *runs, uint64_t count)
{
    const size_t widths[2] = {width_of(runs[0].dtype), width_of(runs[1].dtype)};
    /* A double cannot tell every two of these apart. */
    const bool are_long = runs[0].dtype == runs[1].dtype && widths[0] == 8 && runs[0].dtype != CLQI_STORED_F64;
    for (uint64_t i = 0; i < count; i++) {
        const double a = value_at(&runs[0], widths[0], i);
        const double b = value_at(&runs[1], widths[1], i);
        if (are_long ? ((const uint64_t *)runs[0].data)[i] != ((const uint64_t *)runs[1].data)[i] : !are_equal(a, b))
            note_difference(difference, i, a, b);
        if (isfinite(a) && isfinite(b))
            clqi_error_stats_merge(&difference->stats, &(clqi_error_stats){a * a, (a - b) * (a - b), fabs(a - b), 1},
                                   1);
    }
}

static void add_floats(clqi_difference *difference, const clqi_run *runs, uint64_t count)
{
    float wide[2][CHUNK];
    for (uint64_t done = 0; done < count; done += CHUNK) {
        const size_t length = clqi_min(count - done, CHUNK);
        if (length < CHUNK)
            memset(wide, 0, sizeof wide);
        for (int side = 0; side < 2; side++)
            clqi_widen_floats(runs[side].data, clqi_stored_dtype_native(runs[side].dtype), done, wide[side], length);
        const uint64_t finite_before = difference->stats.count;
        clqi_error_stats_add(&difference->stats, wide[0], CLQ_F32, wide[1], CLQ_F32, length);
        uint32_t unequal = 0;
        for (size_t i = 0; i < CHUNK; i++)
            unequal += wide[0][i] != wide[1][i];
        if (unequal == 0 || (difference->differing && difference->stats.count == finite_before + length)) {
            difference->differing += unequal;
            continue;
        }
        for (size_t i = 0; i < length; i++)
            if (!are_equal(wide[0][i], wide[1][i]))
                note_difference(difference, done + i, wide[0][i], wide[1][i]);
    }
}

void clqi_difference_add(clqi_difference *difference, clqi_run *runs)
{
    const uint64_t count = clqi_min(runs[0].bytes / width_of(runs[0].dtype), runs[1].bytes / width_of(runs[1].dtype));
    if (clqi_dtype_is_float(clqi_stored_dtype_native(runs[0].dtype)) &&
        clqi_dtype_is_float(clqi_stored_dtype_native(runs[1].dtype)))
        add_floats(difference, runs, count);
    else
        add_any(difference, runs, count);
    difference->count += count;
    for (clqi_run *run = runs; run < runs + 2; run++) {
        run->data = (const char *)run->data + count * width_of(run->dtype);
        run->bytes -= count * width_of(run->dtype);
    }
}
