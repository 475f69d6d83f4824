/* A calibrator's state, as it is and with its checksum put right. What loads must compute, merge and save. */
#include <string.h>

#include "fuzz/support.h"

enum {
    BINS = 256,
};

void fuzz_prepare(void)
{
    float values[] = {0, -1.5F, 0.25F, 3, 100};
    const clq_tensor batch = {.dtype = CLQ_F32, .rank = 1, .shape = {5}, .data = values};
    clq_calibrator *calibrator = NULL;
    assert_ok(clq_calibrator_create(fuzz_context(), CLQ_CALIBRATOR_OPTIONS(.bins = BINS), &calibrator, &test_error));
    assert_ok(clq_calibrator_observe(calibrator, "a", &batch, &test_error));
    assert_ok(clq_calibrator_save(calibrator, "state", false, &test_error));
    clq_calibrator_destroy(calibrator);
    fuzz_seed_file("state");
}

static bool try_state(const char *state, size_t bytes)
{
    clq_calibrator *calibrator = NULL;
    clq_calibrator *twin = NULL;
    if (!succeeds(clq_calibrator_deserialize(fuzz_context(), state, bytes, &calibrator, &test_error)))
        return false;
    require(succeeds(clq_calibrator_deserialize(fuzz_context(), state, bytes, &twin, &test_error)));
    succeeds(clq_calibrator_merge(calibrator, twin, &test_error));
    /* The searches take too long on many bins. */
    const clq_method method =
        clq_calibrator_settings(calibrator)->bins > BINS ? CLQ_METHOD_MINMAX : CLQ_METHOD_MINMAX + bytes % 4;
    clq_calibration *table = NULL;
    succeeds(clq_calibrator_compute(calibrator, CLQ_CALIBRATE_OPTIONS(.method = method), &table, &test_error));
    size_t saved_bytes = 0;
    require(succeeds(clq_calibrator_serialize(calibrator, NULL, 0, &saved_bytes, &test_error)));
    clq_calibration_destroy(table);
    clq_calibrator_destroy(twin);
    clq_calibrator_destroy(calibrator);
    return true;
}

bool fuzz_one(const char *text, size_t bytes)
{
    uint64_t checksum = 0xCBF29CE484222325U;
    if (try_state(text, bytes))
        return true;
    if (bytes < sizeof checksum)
        return false;
    char *sealed = malloc(bytes);
    require(sealed);
    memcpy(sealed, text, bytes);
    for (size_t i = 0; i < bytes - sizeof checksum; i++)
        checksum = (checksum ^ (unsigned char)text[i]) * 0x100000001B3U;
    memcpy(sealed + bytes - sizeof checksum, &checksum, sizeof checksum);
    try_state(sealed, bytes);
    free(sealed);
    return false;
}
