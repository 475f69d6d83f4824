/* Building a block's bytes in local memory, as words that start at 0.
 * Options: SHARES_IMAGE, where several work-items build one block. */
#include "gguf/format.h"

/* No field crosses from one word to the next. */
INLINE void deposit(__local lane_uint *image, uint position, lane_uint bits)
{
#if SHARES_IMAGE
    atomic_or(image + position / 32, bits << position % 32);
#else
    image[position / 32] |= bits << position % 32;
#endif
}

INLINE void deposit_integer(__local lane_uint *image, gguf_integers integers, uint index, lane_int value)
{
    const lane_uint stored = as_lane_uint((value - integers.bias) ^ integers.flip);
    deposit(image, field_position(integers.low, index), stored & ((1U << integers.low.bits) - 1));
    if (integers.high.bits)
        deposit(image, field_position(integers.high, index), stored >> integers.low.bits);
}

/* `index` counts each run's s, and then each run's t. */
INLINE void deposit_scale(__local lane_uint *image, gguf_integers scales, uint index, lane_int value)
{
    if (HAS_MINIMUM && scales.low.bits == 6) {
        const split_position position = six_bit_position(scales.low, index);
        deposit(image, position.low, as_lane_uint(value) & ((1U << position.low_bits) - 1));
        deposit(image, position.high, as_lane_uint(value) >> position.low_bits);
    } else {
        deposit_integer(image, scales, index, value);
    }
}

INLINE void deposit_units(__local lane_uint *image, lane_float d, lane_float m, const gguf_arguments *problem)
{
    if (LEVELS != LEVELS_FP4)
        deposit(image, 8 * problem->d_offset, narrow(d, TYPE_F16));
    if (HAS_MINIMUM)
        deposit(image, 8 * problem->m_offset, narrow(m, TYPE_F16));
}
