/* For x86: a block of 4-bit floats has only 16 values, and a tensor has few scales. So each scale that occurs gets a
 * table of its 16-bit results, in which the processor looks up their low and their high bytes. */
#include "dequantize/decode_run.h"

#if defined(__AVX2__) && SCALE_FORMAT != SCALE_FLOAT && CODE_BITS == 4 && FLOAT_TYPE != TYPE_F32
#define LOOKS_UP_VALUES 1

typedef struct scale_tables {
    uchar16 low[256], high[256];
    uchar is_filled[256];
} scale_tables;

INLINE void start_tables(__local scale_tables *tables, const quantization_arguments *problem)
{
    for (uint byte = 0; byte < 256; byte++)
        tables->is_filled[byte] = 0;
}

INLINE void fill_table(__local scale_tables *tables, uint byte, const quantization_arguments *problem)
{
    const uint16 bits = decode(LANE_NUMBERS, scale_from_stored(byte, 0, problem), problem);
    tables->low[byte] = CONVERT(bits, uchar16);
    tables->high[byte] = CONVERT(bits >> 8, uchar16);
    tables->is_filled[byte] = 1;
}

INLINE char32 look_up_halves(uchar16 first, uchar16 second, char32 codes)
{
    return __builtin_ia32_pshufb256(REINTERPRET((ulong4)(as_ulong2(first), as_ulong2(second)), char32), codes);
}

#define LOW_THEN_HIGH(i) ((i) / 2 + (i) % 2 * 32)

/* `first` and `second` are the scale bytes of the run's halves. Returns false if either has no table yet. */
INLINE bool decode_blocks(__global const uchar *codes, uint first, uint second, __local const scale_tables *tables,
                          __global stored_float *target, bool streams, const quantization_arguments *problem)
{
    if (!(tables->is_filled[first] & tables->is_filled[second]))
        return false;
    const ushort16 pairs = CONVERT(LOAD(uchar16, codes), ushort16);
    const char32 indices = REINTERPRET((pairs | pairs << (ushort)4) & (ushort)0x0F0F, char32);
    const char32 low = look_up_halves(tables->low[first], tables->low[second], indices);
    const char32 high = look_up_halves(tables->high[first], tables->high[second], indices);
    STORE_OR_STREAM(char32, target,
                    __builtin_shufflevector(low, high, SIXTEEN(LOW_THEN_HIGH, 0), SIXTEEN(LOW_THEN_HIGH, 16)), streams);
    STORE_OR_STREAM(char32, target + 16,
                    __builtin_shufflevector(low, high, SIXTEEN(LOW_THEN_HIGH, 32), SIXTEEN(LOW_THEN_HIGH, 48)),
                    streams);
    return true;
}

#else
#define LOOKS_UP_VALUES 0
#endif
