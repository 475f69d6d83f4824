/* Reading lanes of f32, f16 or bf16. */
#include "common/floats.h"
#include "rounding/lines.h"

INLINE lane_float load_widened(__global const void *array, long index, uint type)
{
    if (type == TYPE_F32)
        return FLOATS_AT((__global const float *)array + index);
    return widen(CONVERT(*(__global const loose_ushorts *)((__global const ushort *)array + index), lane_uint), type);
}
