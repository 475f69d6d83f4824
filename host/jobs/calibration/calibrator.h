/* What a calibrator holds. */
#ifndef CLQI_JOBS_CALIBRATION_CALIBRATOR_H
#define CLQI_JOBS_CALIBRATION_CALIBRATOR_H

#include "base/error.h"
#include "reference/histogram.h"

struct clq_calibrator {
    clq_context *context;
    clq_calibrator_options options;
    clqi_histogram **histograms; /* in the order of their names */
    size_t count, capacity;
    clqi_batch *batch; /* work space */
};

/* A name is 1 to CLQI_MAX_NAME_BYTES of UTF-8. */
bool clqi_is_tensor_name(const char *name);

/* Adds an empty histogram after the others, so its name must sort after theirs. */
clq_status clqi_calibrator_append(clq_calibrator *calibrator, const char *name, clqi_histogram **histogram,
                                  clq_error *error);

/* Merges without copying, and leaves `other` empty. Their options must be equal. A failure changes neither. */
clq_status clqi_calibrator_absorb(clq_calibrator *calibrator, clq_calibrator *other, clq_error *error);

/* Serializes the calibrator. Release `state` with free(). */
clq_status clqi_calibrator_state(const clq_calibrator *calibrator, void **state, size_t *bytes, clq_error *error);

#endif
