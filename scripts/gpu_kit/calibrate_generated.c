/* A calibrated job that needs no torch: each matrix is rounded with seeded activations. They mean nothing, but they are
 * the same on every machine, so the output must be too. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"
#include "clquant/clquant.h"

enum {
    TOKENS = 1024,
};

/* Neighbouring inputs are correlated, so that the feedback has work to do, and the originals differ a little, so that
 * the correction has too. */
static void generate(uint64_t seed, uint64_t count, float *inputs, float *originals)
{
    float previous = 0;
    for (uint64_t i = 0; i < count; i++) {
        inputs[i] = previous = 0.75F * previous + clqi_random_normal(&seed);
        originals[i] = inputs[i] + 0.02F * ((float)(clqi_random(&seed) >> 56) / 128 - 1);
    }
}

static clq_status add_activations(clq_moments *moments, uint64_t columns, uint64_t seed, clq_error *error)
{
    float *values = malloc(2 * TOKENS * columns * sizeof *values);
    if (!values)
        return CLQI_OUT_OF_MEMORY(error);
    const clq_tensor inputs = {CLQ_F32, 2, {TOKENS, columns}, .data = values};
    const clq_tensor originals = {CLQ_F32, 2, {TOKENS, columns}, .data = values + TOKENS * columns};
    generate(seed, TOKENS * columns, inputs.data, originals.data);
    const clq_status status =
        clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &inputs, .original_inputs = &originals), error);
    free(values);
    return status;
}

static clq_status round_matrix(clq_context *context, clq_job *job, size_t index, clq_error *error)
{
    const clq_job_tensor *matrix = clq_job_tensor_at(job, index);
    const uint64_t columns = clq_model_find(clq_job_model(job), matrix->name)->shape[1];
    clq_moments *moments = NULL;
    clq_rounding *rounding = NULL;
    clq_status status = clq_moments_create(context, CLQ_MOMENTS_OPTIONS(.inputs = columns), &moments, error);
    if (status == CLQ_OK)
        status = add_activations(moments, columns, index, error);
    if (status == CLQ_OK)
        status = clq_rounding_create(moments, CLQ_ROUNDING_OPTIONS(.format = matrix->format), &rounding, error);
    clq_moments_destroy(moments);
    if (status == CLQ_OK)
        status = clq_job_run(job, (const char *[]){matrix->name, NULL}, rounding, error);
    clq_rounding_destroy(rounding);
    return status;
}

static clq_status round_model(clq_context *context, clq_job *job, clq_error *error)
{
    for (size_t i = 0; clq_job_tensor_at(job, i); i++)
        if (clq_job_tensor_at(job, i)->format)
            CLQI_TRY(round_matrix(context, job, i, error));
    return clq_job_finish(job, NULL, error);
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    fprintf(stderr, "warning: %s\n", message);
}

int main(int count, char **arguments)
{
    if (count != 5) {
        fputs("usage: calibrate_generated MODEL OUTPUT SCHEME DEVICE\n", stderr);
        return 2;
    }
    clq_error error;
    clq_context *context = NULL;
    clq_job *job = NULL;
    clq_status status =
        clq_context_create(CLQ_CONTEXT_OPTIONS(.device = arguments[4], .on_warning = print_warning), &context, &error);
    if (status == CLQ_OK)
        status = clq_job_open(context, arguments[1], arguments[2], CLQ_CHECKPOINT_OPTIONS(.scheme = arguments[3]),
                              CLQ_JOB_OPTIONS(.calibration = "{\"activations\": \"generated\"}"), &job, &error);
    if (status == CLQ_OK)
        status = round_model(context, job, &error);
    clq_job_close(job);
    clq_context_destroy(context);
    if (status != CLQ_OK)
        fprintf(stderr, "calibrate_generated: %s\n", error.message);
    return status != CLQ_OK;
}
