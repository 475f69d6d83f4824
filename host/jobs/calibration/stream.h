/* Observing a dataset on every device of a context. */
#ifndef CLQI_JOBS_CALIBRATION_STREAM_H
#define CLQI_JOBS_CALIBRATION_STREAM_H

#include "jobs/calibration/calibrator.h"
#include "jobs/calibration/dataset.h"

/* Adds share number `share` of `shares` to `calibrator`. A failure may leave a part of it added. */
clq_status clqi_observe_share(clq_calibrator *calibrator, const clq_dataset *dataset, uint32_t share, uint32_t shares,
                              clq_error *error);

#endif
