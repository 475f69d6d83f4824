/* The input of a cast, and quantizing its tensors tile by tile. */
#ifndef CLQI_JOBS_CAST_ENCODER_H
#define CLQI_JOBS_CAST_ENCODER_H

#include "io/tensor_file.h"
#include "jobs/cast/generate.h"
#include "jobs/cast/report.h"
#include "jobs/cast/tiles.h"

typedef struct clqi_cast_input {
    clq_context *context;
    clq_cast_options options;
    clq_quantize_options format;
    const char *path;       /* for messages */
    clqi_tensor_file file;  /* of a generated input, only the table */
    clqi_tensor_file given; /* options.scales, if that is a file; else */
    clqi_file given_raw[CLQI_PART_COUNT];
    clq_cast_report *report; /* lists the tensors to cast; a row has a format unless it is copied */
    uint64_t done, total;    /* bytes, for progress */
} clqi_cast_input;

/* Makes every refusal that the options and the headers allow. `fallback` is the path to read where there is neither
 * `path` nor a pattern, or NULL. Close it whatever comes; the report is then still the caller's to finish. */
clq_status clqi_cast_input_open(clq_context *context, const char *path, const char *fallback,
                                const clq_cast_options *options, clqi_cast_input *input, clq_error *error);
void clqi_cast_input_close(clqi_cast_input *input);

/* Refuses any input but one float tensor, which is all that headerless files can hold. */
clq_status clqi_cast_input_check_single(const clqi_cast_input *input, clq_error *error);

/* The tensor of the report's row `index`, in the input's table. */
const clqi_stored_tensor *clqi_cast_input_tensor(const clqi_cast_input *input, size_t index);

clq_status clqi_cast_describe(const clqi_cast_input *input, size_t index, const clq_quantize_options *format,
                              clq_quantized *whole, clq_error *error);

/* Where the caller's scales or zero points for a described tensor are; nowhere if they are not in a file. */
clq_status clqi_cast_find_given(const clqi_cast_input *input, size_t index, const clq_quantized *whole, clqi_part part,
                                clqi_place *place, clq_error *error);

typedef struct clqi_encoder {
    clqi_cast_input *input;
    const clqi_stored_tensor *tensor;
    clqi_generator generator;
    clqi_tiles tiles;
    clqi_place given[CLQI_PART_COUNT];
    /* What the options or a first pass fix for every tile; 0 where they fix nothing. */
    float global_scale;
    float scale;
    int32_t zero_point;
} clqi_encoder;

/* Makes the first pass, where the format needs one. Close it whatever comes. */
clq_status clqi_encoder_open(clqi_cast_input *input, size_t index, const clq_quantize_options *format,
                             clqi_encoder *encoder, clq_error *error);
void clqi_encoder_close(clqi_encoder *encoder);

/* Selects a tile, reads it and quantizes it, and reports progress. */
clq_status clqi_encoder_run(clqi_encoder *encoder, uint64_t tile, clq_error *error);

/* The f32 factor that takes a value to its element, for each of the selected tile's scales. Release it with free(). */
clq_status clqi_encoder_multipliers(const clqi_encoder *encoder, float **multipliers, clq_error *error);

/* Opens FOLDER/NAME.bin, which must have `bytes`. If it is missing and not required, `file` stays closed. */
clq_status clqi_raw_file_open(const char *folder, const char *name, uint64_t bytes, bool is_required, clqi_file *file,
                              clq_error *error);

#endif
