/* Every method on every tensor, drawn. */
#include <stdlib.h>

#include "base/float_mode.h"
#include "io/calibration_plot.h"
#include "io/output.h"
#include "jobs/calibration/compute.h"

static clq_status draw(const clq_calibrator *calibrator, const clq_calibrate_options *options, clqi_plot_panel *panels,
                       clq_range *rows, char **text, size_t *bytes, clq_error *error)
{
    CLQI_TRY(clqi_assign_methods(calibrator, options, false, rows, error));
    for (size_t i = 0; i < calibrator->count; i++)
        panels[i] = (clqi_plot_panel){.histogram = &calibrator->histograms[i]->seen, .chosen = rows[i].method};
    for (int method = 0; method < CLQI_PLOTTED_METHODS; method++) {
        for (size_t i = 0; i < calibrator->count; i++)
            rows[i].method = (clq_method)(CLQ_METHOD_MINMAX + method);
        CLQI_TRY(clqi_choose_ranges(calibrator, options, rows, error));
        for (size_t i = 0; i < calibrator->count; i++)
            panels[i].ranges[method] = rows[i];
    }
    const fenv_t mode = clqi_float_mode_reset();
    const clq_status status = clqi_plot_format(panels, calibrator->count, text, bytes, error);
    clqi_float_mode_restore(&mode);
    return status;
}

clq_status clq_calibrator_plot(const clq_calibrator *calibrator, const clq_calibrate_options *given, const char *path,
                               bool force, clq_error *error)
{
    if (!calibrator || !path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibrator_plot() needs a calibrator and a path");
    clq_calibrate_options options;
    CLQI_TRY(clqi_calibrate_options_read(given, &options, error));
    if (calibrator->count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "no tensor has been observed");
    clqi_plot_panel *panels = calloc(calibrator->count, sizeof *panels);
    clq_range *rows = calloc(calibrator->count, sizeof *rows);
    char *text = NULL;
    size_t bytes = 0;
    clq_status status =
        panels && rows ? draw(calibrator, &options, panels, rows, &text, &bytes, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clqi_output_save(path, &(clqi_output_options){.force = force}, text, bytes, error);
    free(text);
    free(rows);
    free(panels);
    return status;
}
