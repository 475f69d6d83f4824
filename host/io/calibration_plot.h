/* Histograms with each method's range, as SVG. */
#ifndef CLQI_IO_CALIBRATION_PLOT_H
#define CLQI_IO_CALIBRATION_PLOT_H

#include "base/error.h"
#include "clquant/calibrate.h"

enum {
    CLQI_PLOTTED_METHODS = 4,
};

typedef struct clqi_plot_panel {
    const clq_histogram *histogram;
    clq_range ranges[CLQI_PLOTTED_METHODS];
    clq_method chosen;
} clqi_plot_panel;

/* Release the text with free(). */
clq_status clqi_plot_format(const clqi_plot_panel *panels, size_t count, char **text, size_t *bytes, clq_error *error);

#endif
