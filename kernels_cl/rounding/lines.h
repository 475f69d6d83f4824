/* Reading and writing the lanes of a line.
 * Options: LANES, 1 or 16. */
#include "common/lanes.h"
#include "rounding/arguments.h"

#if LANES == 16
/* PoCL's vload16() and vstore16() work on part of a vector at a time. */
typedef float16 __attribute__((aligned(4))) loose_floats;
typedef uint16 __attribute__((aligned(4))) loose_uints;
typedef ushort16 __attribute__((aligned(2))) loose_ushorts;
typedef uchar16 __attribute__((aligned(1))) loose_uchars;
#else
typedef float loose_floats;
typedef uint loose_uints;
typedef ushort loose_ushorts;
typedef uchar loose_uchars;
#endif

#if LANES == 16 || PATCH > 1
#define ROUNDING_KERNEL SINGLE_ITEM_KERNEL
#else
#define ROUNDING_KERNEL __kernel
#endif

#define FLOATS_AT(address) (*(__global loose_floats *)(address))
#define BYTES_AT(address) (*(__global loose_uchars *)(address))

INLINE long index_in(matrix_lines lines, long line, long lane)
{
    return lines.first + line * lines.stride + lane;
}

INLINE lane_float splat(float x)
{
    return x;
}

/* By its bits, which keeps a subnormal on every device. */
INLINE lane_float negated(lane_float x)
{
    return as_lane_float(as_lane_uint(x) ^ F32_SIGN);
}
