/* Line charts, one below the other, as SVG. */
#ifndef CLQI_IO_LINE_CHART_H
#define CLQI_IO_LINE_CHART_H

#include "base/error.h"

typedef struct clqi_point {
    double x, y;
} clqi_point;

typedef struct clqi_series {
    const char *name; /* NULL for a grey line without marks, which the legend leaves out */
    clqi_point *points;
    size_t count;
} clqi_series;

typedef struct clqi_chart {
    const char *title;
    const char *x_label;
    const char *below_zero; /* the name of x = -1, where x counts things; NULL where it measures */
    bool is_logarithmic;    /* in y. A point at 0 is then left out */
    const clqi_series *series;
    size_t series_count;
} clqi_chart;

/* Named series have the same colours in every chart, by their order. Release the text with free(). */
clq_status clqi_charts_format(const clqi_chart *charts, size_t count, char **text, clq_error *error);

#endif
