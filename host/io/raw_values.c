#include "io/raw_values.h"

#include <string.h>

#include "base/size.h"

enum {
    SAMPLED_DOUBLES = 1024,
    LEAST_EVIDENCE = 16, /* doubles that are not zero */
    F64_BIAS = 1023,
    F32_BIAS = 127,
    ORDINARY_EXPONENT = 60, /* Real tensors stay between 2^-60 and 2^60. */
};

/* Read as f32, the low half of a double is either noise, much of it huge, or zero in every value. */
static bool look_like_doubles(const uint64_t *words, size_t count)
{
    size_t nonzero = 0, huge_low_halves = 0, zero_low_halves = 0;
    for (size_t i = 0; i < count; i++) {
        if (words[i] << 1 == 0)
            continue;
        const int exponent = (int)(words[i] >> 52 & 0x7FF) - F64_BIAS;
        if (exponent < -ORDINARY_EXPONENT || exponent > ORDINARY_EXPONENT)
            return false;
        nonzero++;
        huge_low_halves += (words[i] >> 23 & 0xFF) > F32_BIAS + ORDINARY_EXPONENT;
        zero_low_halves += (uint32_t)words[i] == 0;
    }
    return nonzero >= LEAST_EVIDENCE && (huge_low_halves >= nonzero / 8 || zero_low_halves == nonzero);
}

bool clqi_warn_of_raw_f64(const clqi_tensor_file *file, const clqi_notifier *notifier)
{
    uint64_t words[SAMPLED_DOUBLES];
    const size_t count = clqi_min(file->file.size / sizeof *words, SAMPLED_DOUBLES);
    if (file->format != CLQI_FORMAT_RAW || file->table.tensors[0].dtype != CLQI_STORED_F32 ||
        file->file.size % sizeof *words ||
        clqi_file_read(&file->file, 0, words, count * sizeof *words, NULL) != CLQ_OK ||
        !look_like_doubles(words, count))
        return false;
    clqi_warn(notifier, "%s: it is read as f32, but its values look like f64. Save them as f32, or as a .npy file",
              file->file.path);
    return true;
}

clq_status clqi_check_not_archive(const clqi_file *file, clq_error *error)
{
    char start[4] = {0};
    CLQI_TRY(clqi_file_read(file, 0, start, clqi_min(sizeof start, file->size), error));
    if (memcmp(start, "PK\3\4", sizeof start) == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it is a zip archive, as torch.save() writes, not raw values",
                         file->path);
    return CLQ_OK;
}
