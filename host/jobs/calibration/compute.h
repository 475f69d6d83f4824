/* The steps of clq_calibrator_compute(), which the plot shares. */
#ifndef CLQI_JOBS_CALIBRATION_COMPUTE_H
#define CLQI_JOBS_CALIBRATION_COMPUTE_H

#include "jobs/calibration/calibrator.h"

/* Checks `given`, and resolves its defaults. */
clq_status clqi_calibrate_options_read(const clq_calibrate_options *given, clq_calibrate_options *options,
                                       clq_error *error);

/* Sets each row's method. Here and below, `rows` has one row for each tensor. */
clq_status clqi_assign_methods(const clq_calibrator *calibrator, const clq_calibrate_options *options, bool warns,
                               clq_range *rows, clq_error *error);

/* Fills in the rest of each row by its method, except the name. */
clq_status clqi_choose_ranges(const clq_calibrator *calibrator, const clq_calibrate_options *options, clq_range *rows,
                              clq_error *error);

/* Gives one warning for each kind of note. */
void clqi_warn_of_notes(const clq_calibrator *calibrator, const clq_range *rows);

/* Warns of options that the chosen methods do not read. `given` must still have zeros where the defaults apply. */
void clqi_warn_of_idle_options(const clq_calibrator *calibrator, const clq_calibrate_options *given);

#endif
