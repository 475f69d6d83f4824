/* Tables of ranges: written in three formats, and read in clquant's own. */
#ifndef CLQI_IO_CALIBRATION_TABLE_H
#define CLQI_IO_CALIBRATION_TABLE_H

#include "base/error.h"
#include "clquant/calibrate.h"

struct clq_calibration {
    char *text; /* what clq_calibration_text() last gave */
    size_t count;
    clq_range rows[]; /* in the order of their names, which they own */
};

/* Creates a table of zeroed rows. Returns NULL if memory runs out. */
clq_calibration *clqi_table_create(size_t count);

clq_status clqi_table_parse(const char *text, size_t bytes, clq_calibration **table, clq_error *error);

/* Release the text with free(). */
clq_status clqi_table_format(const clq_calibration *table, const clq_table_options *options, char **text, size_t *bytes,
                             clq_error *error);

#endif
