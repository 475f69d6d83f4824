/* Calibrating activation ranges. docs/calibration.md defines the histogram, the methods and the file formats.
 *
 * A calibrator observes batches of named tensors, and computes a table with a range for each name. Its state depends
 * only on the values seen: not on their order, their split into batches, or the device. */
#ifndef CLQUANT_CALIBRATE_H
#define CLQUANT_CALIBRATE_H

#include "clquant/context.h"
#include "clquant/team.h"

/* ---- Observing ---- */

typedef struct clq_calibrator_options {
    size_t size;
    uint32_t bins;       /* for each sign: a power of two from 256 to 65536; 0 means 4096 */
    float ignore_beyond; /* larger magnitudes, such as attention masks, are only counted; 0 keeps them all */
} clq_calibrator_options;

#define CLQ_CALIBRATOR_OPTIONS(...) (&(clq_calibrator_options){.size = sizeof(clq_calibrator_options), __VA_ARGS__})

/* It serves one thread at a time, as its context does, and holds 16 x bins bytes for each name. */
typedef struct clq_calibrator clq_calibrator;

/* `context` must outlive the calibrator. `options` may be NULL. */
CLQ_API clq_status clq_calibrator_create(clq_context *context, const clq_calibrator_options *options,
                                         clq_calibrator **calibrator, clq_error *error);
CLQ_API void clq_calibrator_destroy(clq_calibrator *calibrator);

/* With the defaults resolved. Valid as long as the calibrator. */
CLQ_API const clq_calibrator_options *clq_calibrator_settings(const clq_calibrator *calibrator);

/* Counts f32, f16 or bf16 `values`, in host memory or a buffer, under a UTF-8 `name`. They are dense in any order of
 * axes (channels-last, say). Keeps no argument. After a failure the state is as it was. */
CLQ_API clq_status clq_calibrator_observe(clq_calibrator *calibrator, const char *name, const clq_tensor *values,
                                          clq_error *error);

/* What was seen of one tensor. A value x is in bin floor(|x| / 2^width_exponent) of its side. */
typedef struct clq_histogram {
    const char *name;
    uint32_t bins;
    int32_t width_exponent;
    const uint64_t *negative, *positive; /* `bins` counts each, outward from zero */
    uint64_t count;                      /* the values in bins, and the zeros */
    uint64_t zeros, nans, infinities, ignored;
    float min, max; /* of the `count` values; 0 if there are none */
} clq_histogram;

/* The tensors in the byte order of their names; NULL past the last, or for an unknown name. The result belongs to the
 * calibrator, and is valid until that next changes. */
CLQ_API const clq_histogram *clq_calibrator_at(const clq_calibrator *calibrator, size_t index);
CLQ_API const clq_histogram *clq_calibrator_find(const clq_calibrator *calibrator, const char *name);

/* ---- Saving and merging ---- */

/* Adds what `other` saw. Their options must be equal; their contexts need not be. After a failure nothing is added. */
CLQ_API clq_status clq_calibrator_merge(clq_calibrator *calibrator, const clq_calibrator *other, clq_error *error);

/* Sets `bytes` to the size of the state, and writes it if `state` is not NULL. Too small a `capacity` is an error. */
CLQ_API clq_status clq_calibrator_serialize(const clq_calibrator *calibrator, void *state, size_t capacity,
                                            size_t *bytes, clq_error *error);
CLQ_API clq_status clq_calibrator_deserialize(clq_context *context, const void *state, size_t bytes,
                                              clq_calibrator **calibrator, clq_error *error);

/* The same bytes as a file. Every file here is written whole or not at all, and replaces another only with `force`. */
CLQ_API clq_status clq_calibrator_save(const clq_calibrator *calibrator, const char *path, bool force,
                                       clq_error *error);
CLQ_API clq_status clq_calibrator_load(clq_context *context, const char *path, clq_calibrator **calibrator,
                                       clq_error *error);

/* ---- Choosing ranges ---- */

typedef enum clq_method {
    CLQ_METHOD_DEFAULT = 0, /* minmax */
    CLQ_METHOD_MINMAX = 1,
    CLQ_METHOD_PERCENTILE = 2,
    CLQ_METHOD_KL = 3, /* also "entropy" and "kl-divergence"; always symmetric */
    CLQ_METHOD_MSE = 4,
} clq_method;

/* The parser lists the valid names in its error. The name of an unknown value is NULL. */
CLQ_API clq_status clq_method_parse(const char *name, clq_method *method, clq_error *error);
CLQ_API const char *clq_method_name(clq_method method);

typedef struct clq_method_rule {
    const char *pattern; /* a name or a glob over whole dotted parts, or "re:" and a regular expression */
    clq_method method;
} clq_method_rule;

typedef struct clq_calibrate_options {
    size_t size;
    clq_method method;
    uint32_t bits;                /* 2 to 8; 0 means 8 */
    double percentile;            /* 50 to 100; 0 means 99.99 */
    double max_clipped;           /* the share of values that kl may clip, under 1; 0 means 0.0001 */
    const clq_method_rule *rules; /* the first that matches a name overrides `method` */
    size_t rule_count;
    bool asymmetric;
    bool classic; /* kl with no limits on what it clips, as other tools have it */
} clq_calibrate_options;

#define CLQ_CALIBRATE_OPTIONS(...) (&(clq_calibrate_options){.size = sizeof(clq_calibrate_options), __VA_ARGS__})

/* Reasons to look twice at a range, as bits. */
typedef enum clq_range_note {
    CLQ_NOTE_CLIPS_MUCH = 1,   /* over 1% of the values are outside it */
    CLQ_NOTE_FEW_VALUES = 2,   /* too few to place it */
    CLQ_NOTE_NOT_FINITE = 4,   /* NaNs or infinities were left out */
    CLQ_NOTE_FAR_OUTLIERS = 8, /* a few huge values squeeze the rest into the first bins */
} clq_range_note;

/* One row of a table. A value is quantized as rint(x / scale) + zero_point. */
typedef struct clq_range {
    const char *name;
    clq_method method;
    uint32_t bits;
    bool symmetric;
    float scale;
    int32_t zero_point;
    double low, high;        /* the chosen range, which holds zero; low is -high if it is symmetric */
    float min, max;          /* the extremes seen */
    uint64_t count;          /* the finite values seen */
    double clipped_fraction; /* estimated from the histogram */
    double sqnr_db;          /* likewise; NaN where the signal or the error is zero */
    uint32_t notes;          /* clq_range_note bits; not stored in files */
} clq_range;

/* A table of ranges. It does not depend on the calibrator or the context that made it. */
typedef struct clq_calibration clq_calibration;

/* Checks the options and their patterns, so that a mistake shows before the samples are read. */
CLQ_API clq_status clq_calibrate_options_check(const clq_calibrate_options *options, clq_error *error);

/* Leaves the calibrator as it is, so one observation serves every method. Each kind of note is also one warning.
 * A tensor with no finite value is CLQ_NOT_FINITE. `options` may be NULL. */
CLQ_API clq_status clq_calibrator_compute(const clq_calibrator *calibrator, const clq_calibrate_options *options,
                                          clq_calibration **table, clq_error *error);
CLQ_API void clq_calibration_destroy(clq_calibration *table);

/* The rows in the byte order of their names; NULL past the last, or for an unknown name. They belong to the table. */
CLQ_API const clq_range *clq_calibration_at(const clq_calibration *table, size_t index);
CLQ_API const clq_range *clq_calibration_find(const clq_calibration *table, const char *name);

/* Draws each histogram with every method's range, as SVG. */
CLQ_API clq_status clq_calibrator_plot(const clq_calibrator *calibrator, const clq_calibrate_options *options,
                                       const char *path, bool force, clq_error *error);

/* ---- Tables as files ---- */

typedef enum clq_table_format {
    CLQ_TABLE_DEFAULT = 0, /* json */
    CLQ_TABLE_JSON = 1,
    CLQ_TABLE_TENSORRT = 2, /* symmetric 8-bit ranges only */
    CLQ_TABLE_ONNXRUNTIME = 3,
} clq_table_format;

CLQ_API clq_status clq_table_format_parse(const char *name, clq_table_format *format, clq_error *error);

typedef struct clq_table_options {
    size_t size;
    clq_table_format format;
    const char *tensorrt_header; /* the first line, which TensorRT checks; NULL means "TRT-8601-EntropyCalibration2" */
    bool force;
} clq_table_options;

#define CLQ_TABLE_OPTIONS(...) (&(clq_table_options){.size = sizeof(clq_table_options), __VA_ARGS__})

/* A format that cannot hold a row or its name is CLQ_UNSUPPORTED. `options` may be NULL. */
CLQ_API clq_status clq_calibration_save(const clq_calibration *table, const char *path,
                                        const clq_table_options *options, clq_error *error);

/* The same as a string, which belongs to the table and is valid until the next call for it. */
CLQ_API clq_status clq_calibration_text(clq_calibration *table, const clq_table_options *options, const char **text,
                                        clq_error *error);

/* Reads the json format. */
CLQ_API clq_status clq_calibration_load(const char *path, clq_calibration **table, clq_error *error);

/* ---- Samples in files ---- */

typedef struct clq_dataset_options {
    size_t size;
    const char *name; /* of the tensor in .bin and .npy files outside any subfolder; NULL means "input" */
    clq_dtype dtype;  /* of .bin files: f32 (default), f16 or bf16 */
} clq_dataset_options;

#define CLQ_DATASET_OPTIONS(...) (&(clq_dataset_options){.size = sizeof(clq_dataset_options), __VA_ARGS__})

/* A checked list of .bin, .npy and .safetensors files, each a sample. Any number of threads may read it. */
typedef struct clq_dataset clq_dataset;

typedef struct clq_dataset_info {
    uint64_t samples;
    uint64_t bytes;         /* of values */
    uint64_t skipped_files; /* hidden, or of another kind */
} clq_dataset_info;

typedef struct clq_dataset_tensor {
    const char *name;
    uint64_t samples;       /* that have it */
    const char *first_path; /* of those */
} clq_dataset_tensor;

/* Lists the files and folders in `paths` and checks every header, so that a bad sample is refused before any work.
 * Warns through `context`, which it does not keep. `options` may be NULL. */
CLQ_API clq_status clq_dataset_open(clq_context *context, const char *const *paths, size_t path_count,
                                    const clq_dataset_options *options, clq_dataset **dataset, clq_error *error);
CLQ_API void clq_dataset_close(clq_dataset *dataset);

/* These belong to the dataset. An unknown name gives NULL. */
CLQ_API const clq_dataset_info *clq_dataset_describe(const clq_dataset *dataset);
CLQ_API const clq_dataset_tensor *clq_dataset_find(const clq_dataset *dataset, const char *name);

/* Refuses at once what saving to `path` would refuse later, and a path that is a sample. `dataset` may be NULL. */
CLQ_API clq_status clq_dataset_check_output(const clq_dataset *dataset, const char *path, bool force, clq_error *error);

/* Observes every sample, a tile at a time, on all the devices of the calibrator's context. The members of `team`, if
 * that is not NULL, divide the work, and each ends with the whole result. After a failure the state is as it was. */
CLQ_API clq_status clq_calibrator_observe_dataset(clq_calibrator *calibrator, const clq_dataset *dataset,
                                                  const clq_team *team, clq_error *error);

#endif
