/* Saving and loading a calibrator. */
#include <stdlib.h>

#include "io/calibration_state.h"
#include "io/output.h"
#include "jobs/calibration/calibrator.h"

#define MOST_STATE_BYTES ((uint64_t)16 << 30)

/* Returns the size of the state. If `target` is NULL, nothing is written. */
static size_t write_state(const clq_calibrator *calibrator, void *target)
{
    const clqi_state_header header = {calibrator->options.bins, calibrator->options.ignore_beyond,
                                      (uint32_t)calibrator->count};
    clqi_state_writer writer = {.target = target};
    clqi_state_write_header(&writer, &header);
    for (size_t i = 0; i < calibrator->count; i++)
        clqi_state_write_histogram(&writer, &calibrator->histograms[i]->seen);
    clqi_state_write_end(&writer);
    return writer.bytes;
}

clq_status clq_calibrator_serialize(const clq_calibrator *calibrator, void *state, size_t capacity, size_t *bytes,
                                    clq_error *error)
{
    if (!calibrator || !bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "serializing needs a calibrator and a place for the size");
    *bytes = write_state(calibrator, NULL);
    if (state && capacity < *bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the state needs %zu bytes, not %zu", *bytes, capacity);
    if (state)
        write_state(calibrator, state);
    return CLQ_OK;
}

clq_status clqi_calibrator_state(const clq_calibrator *calibrator, void **state, size_t *bytes, clq_error *error)
{
    *bytes = write_state(calibrator, NULL);
    *state = malloc(*bytes);
    if (!*state)
        return CLQI_OUT_OF_MEMORY(error);
    write_state(calibrator, *state);
    return CLQ_OK;
}

clq_status clq_calibrator_save(const clq_calibrator *calibrator, const char *path, bool force, clq_error *error)
{
    if (!calibrator || !path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibrator_save() needs a calibrator and a path");
    void *state;
    size_t bytes;
    CLQI_TRY(clqi_calibrator_state(calibrator, &state, &bytes, error));
    const clq_status status = clqi_output_save(path, &(clqi_output_options){.force = force}, state, bytes, error);
    free(state);
    return status;
}

static clq_status read_tensor(clqi_state_reader *reader, clq_calibrator *calibrator, clq_error *error)
{
    CLQI_TRY(clqi_state_read_name(reader, error));
    const clq_histogram *previous = clq_calibrator_at(calibrator, calibrator->count - 1);
    if (!clqi_is_tensor_name(reader->name) || (previous && strcmp(previous->name, reader->name) >= 0))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the state is damaged at the name '%s'", reader->name);
    clqi_histogram *histogram;
    CLQI_TRY(clqi_calibrator_append(calibrator, reader->name, &histogram, error));
    CLQI_TRY(clqi_state_read_histogram(reader, &histogram->seen, histogram->counts, error));
    if (!clqi_histogram_is_consistent(&histogram->seen))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the state is damaged: the numbers of tensor '%s' contradict each other",
                         reader->name);
    return CLQ_OK;
}

static clq_status read_state(clq_context *context, clqi_state_reader *reader, clq_calibrator **calibrator,
                             clq_error *error)
{
    clqi_state_header header;
    CLQI_TRY(clqi_state_read_header(reader, &header, error));
    const clq_status status = clq_calibrator_create(
        context, CLQ_CALIBRATOR_OPTIONS(.bins = header.bins, .ignore_beyond = header.ignore_beyond), calibrator, error);
    if (status == CLQ_INVALID_ARGUMENT || header.bins == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the state's header is damaged");
    CLQI_TRY(status);
    for (uint32_t i = 0; i < header.tensor_count; i++)
        CLQI_TRY(read_tensor(reader, *calibrator, error));
    return clqi_state_read_end(reader, error);
}

clq_status clq_calibrator_deserialize(clq_context *context, const void *state, size_t bytes,
                                      clq_calibrator **calibrator, clq_error *error)
{
    if (!context || (!state && bytes) || !calibrator)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "loading needs a context, a state and a place for the calibrator");
    *calibrator = NULL;
    clqi_state_reader reader = {.source = state, .bytes = bytes};
    const clq_status status = read_state(context, &reader, calibrator, error);
    if (status != CLQ_OK) {
        clq_calibrator_destroy(*calibrator);
        *calibrator = NULL;
    }
    return status;
}

clq_status clq_calibrator_load(clq_context *context, const char *path, clq_calibrator **calibrator, clq_error *error)
{
    if (!path || !calibrator)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "loading needs a path and a place for the calibrator");
    char *state;
    size_t bytes;
    *calibrator = NULL;
    CLQI_TRY(clqi_file_load(path, MOST_STATE_BYTES, &state, &bytes, error));
    const clq_status status = clq_calibrator_deserialize(context, state, bytes, calibrator, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", path);
    free(state);
    return status;
}
