/* A calibrator's state as bytes. docs/calibration.md has the layout. */
#ifndef CLQI_IO_CALIBRATION_STATE_H
#define CLQI_IO_CALIBRATION_STATE_H

#include "base/error.h"
#include "clquant/calibrate.h"
#include "io/limits.h"

typedef struct clqi_state_header {
    uint32_t bins;
    float ignore_beyond;
    uint32_t tensor_count;
} clqi_state_header;

/* Starts with only `target` set. If that is NULL, the writer only measures. */
typedef struct clqi_state_writer {
    unsigned char *target;
    size_t bytes;
} clqi_state_writer;

/* Write the header, then each histogram, then the end. */
void clqi_state_write_header(clqi_state_writer *writer, const clqi_state_header *header);
void clqi_state_write_histogram(clqi_state_writer *writer, const clq_histogram *histogram);
void clqi_state_write_end(clqi_state_writer *writer);

/* Starts with only `source` and `bytes` set. */
typedef struct clqi_state_reader {
    const unsigned char *source;
    size_t bytes;
    size_t at;
    char name[CLQI_MAX_NAME_BYTES + 1];
} clqi_state_reader;

/* Read the header, then each tensor's name and histogram, then the end. A name goes into reader->name. These check the
 * layout and the checksum, but not whether the numbers make sense. */
clq_status clqi_state_read_header(clqi_state_reader *reader, clqi_state_header *header, clq_error *error);
clq_status clqi_state_read_name(clqi_state_reader *reader, clq_error *error);
/* The caller sets the histogram's bins and zeroes `counts`, which holds the negative side and then the positive. */
clq_status clqi_state_read_histogram(clqi_state_reader *reader, clq_histogram *histogram, uint64_t *counts,
                                     clq_error *error);
clq_status clqi_state_read_end(clqi_state_reader *reader, clq_error *error);

#endif
