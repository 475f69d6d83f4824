/* A plain quantize kernel to start from: each work-item takes whole groups of values, one after another.
 *
 *   clquant bench quantize --scheme mxfp4 --kernel group_per_item.cl --like quantize.batch_per_item --group-size 64
 *
 * --like limits it to problems whose groups are contiguous: problem.rows groups of problem.columns values. */
#include "quantize/contract.h"

#if SEARCH
#error "this kernel has no scale search"
#endif

__kernel void run(QUANTIZE_PARAMETERS)
{
    for (ulong group = get_global_id(0); group < problem.rows; group += get_global_size(0)) {
        const ulong first = group * problem.columns;
        value_range range = {0, 0};
        for (ulong i = first; i < first + problem.columns; i++)
            range = merge_ranges(range, range_of(widen(input[i], FLOAT_TYPE)));
        flag_if_not_finite(largest_of(range), not_finite);

        const group_scale scale = plain_scale(range, &problem);
        store_scale(scales, zero_points, group, scale.stored, scale.zero_point, &problem);
        for (ulong i = first; i < first + problem.columns; i += CODES_PER_BYTE) {
            uint byte = 0;
            for (uint part = 0; part < CODES_PER_BYTE; part++)
                byte |= encode(widen(input[i + part], FLOAT_TYPE), scale, &problem) << 4 * part;
            codes[i / CODES_PER_BYTE] = (uchar)byte;
        }
    }
}
