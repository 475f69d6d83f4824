/* NVFP4 from 16-bit values without dividing them: a code is the number of thresholds that its value passes, and a
 * tensor has too few scales for working out their thresholds to cost anything. */
#include "quantize/encode_quad.h"

#define ENCODES_BY_THRESHOLDS (HAS_X86_BYTES && SCALE_FORMAT == SCALE_E4M3 && FLOAT_TYPE != TYPE_F32)

#if ENCODES_BY_THRESHOLDS

#define BINADE (1U << STORED_MANTISSA_BITS)

/* For each scale code, in both words: the greatest stored magnitude that stays under a tie. E2M1's other ties are
 * doubles of 1.25 and 1.75, so their thresholds are whole binades further. */
enum {
    AT_0_25,
    AT_0_75,
    FROM_1_25,
    FROM_1_75,
    TIES
};
typedef struct thresholds {
    uint at[TIES][128];
} thresholds;

/* The nearest step whose thresholds are normal and finite in the stored type. */
INLINE uint16 step_with_thresholds(float16 step)
{
    const bool is_f16 = FLOAT_TYPE == TYPE_F16;
    return least(greatest(as_uint16(step), F32_POWER_OF_TWO(is_f16 ? -11 : -123)), F32_POWER_OF_TWO(is_f16 ? 15 : 126));
}

INLINE void find_thresholds(thresholds *found, const quantization_arguments *problem)
{
    const float ties[TIES] = {0.25f, 0.75f, 1.25f, 1.75f};
#pragma nounroll
    for (uint first = 0; first < 128; first += LANES) {
        const uint16 codes = first + LANE_NUMBERS;
        const float16 step = as_float16(step_with_thresholds(scale_from_stored(codes, 0, problem).step));
#pragma nounroll
        for (uint tie = 0; tie < TIES; tie++) {
            /* Only the stored value nearest to a tie can be in doubt. Every second tie rounds up. */
            const uint16 nearest = narrow(step * ties[tie], FLOAT_TYPE);
            const uint16 level = as_uint16(exact_divide(widen(nearest, FLOAT_TYPE), step));
            uint16 last = level + tie % 2 > as_uint(ties[tie]) ? nearest - 1 : nearest;
            /* So that a shift counts the binades begun. */
            last -= tie >= FROM_1_25 ? BINADE - 1 : 0;
            vstore16(last | last << 16, 0, found->at[tie] + first);
        }
    }
}

INLINE ushort32 thresholds_of_run(const thresholds *all, uint tie, const uint *scale_codes)
{
    return WORDS((uint16)((uint8)all->at[tie][scale_codes[0]], (uint8)all->at[tie][scale_codes[1]]));
}

INLINE ushort32 binades_past(ushort32 magnitude, ushort32 origin)
{
    return WORDS(subtract_from_words(as_uint16(magnitude), as_uint16(origin))) >> (ushort)STORED_MANTISSA_BITS;
}

/* All ones where it passes. */
INLINE ushort32 passes(ushort32 magnitude, ushort32 threshold)
{
    return WORDS(REINTERPRET(magnitude, short32) > REINTERPRET(threshold, short32));
}

/* As encode_run(), for two blocks. */
INLINE uint16 count_thresholds(__global const stored_float *run, const thresholds *all, const uint *scale_codes)
{
    const ushort32 magnitude = LOAD(ushort32, run) & (ushort)0x7FFF;
    return as_uint16(binades_past(magnitude, thresholds_of_run(all, FROM_1_25, scale_codes)) +
                     binades_past(magnitude, thresholds_of_run(all, FROM_1_75, scale_codes)) -
                     passes(magnitude, thresholds_of_run(all, AT_0_25, scale_codes)) -
                     passes(magnitude, thresholds_of_run(all, AT_0_75, scale_codes)));
}

#else
typedef char thresholds;
#define find_thresholds(found, problem)
#endif
