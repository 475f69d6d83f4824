/* A container and an encoder that the library has never heard of, on its runner and its planner. */
#include <math.h>
#include <string.h>

#include "plan/requests.h"
#include "runner/runner.h"
#include "support/files.h"

enum {
    ROWS = 6,
    COLUMNS = 20,
    HEADER_BYTES = 4,
    TENSORS = 4,
};

static const char *const names[TENSORS] = {"h.0.q_proj.weight", "h.0.k_proj.weight", "h.0.out.weight",
                                           "h.0.odd.weight"};

static float value_at(size_t tensor, uint64_t index)
{
    return (float)tensor + (float)index * 0.75F;
}

static clq_status read_ramp(const clqi_source *self, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                            clq_error *error)
{
    (void)self, (void)reader, (void)error;
    for (uint64_t i = 0; i < tile.count; i++)
        ((float *)values->data)[i] = value_at(tile.tensor, tile.first + i);
    return CLQ_OK;
}

/* The container is one file: "TOY!", and then a byte for each value, which is its code or else 'k' for kept. */
static clq_status write_bytes(clqi_tile_writer *writer, clqi_tile tile, const clq_tensor *values,
                              const clq_quantized *quantized, clq_error *error)
{
    (void)values;
    char kept[ROWS * COLUMNS];
    memset(kept, 'k', sizeof kept);
    return clqi_sink_write(writer, 0, HEADER_BYTES + tile.tensor * sizeof kept + tile.first,
                           quantized ? quantized->codes.data : kept, tile.count, error);
}

static const char *takes_all(const clqi_model *model, size_t tensor)
{
    (void)model, (void)tensor;
    return NULL;
}

static const char *dislikes_odd(const clqi_model *model, size_t tensor, const clqi_format *format)
{
    (void)format;
    return strstr(model->table.tensors[tensor].name, "odd") ? "odd" : NULL;
}

static const clqi_container toy_container = {.why_kept = takes_all, .misfit = dislikes_odd, .write = write_bytes};

static clq_status round_down(const clqi_encoder *self, clq_context *context, clqi_tile tile, const clq_tensor *values,
                             const clq_quantized *out, clq_error *error)
{
    (void)self, (void)context, (void)error;
    for (uint64_t i = 0; i < tile.count; i++)
        ((int8_t *)out->codes.data)[i] = (int8_t)floorf(((const float *)values->data)[i]);
    for (uint64_t row = 0; row < values->shape[0]; row++)
        ((float *)out->scales.data)[row] = 1;
    return CLQ_OK;
}

static void plan_toy(clqi_model *model, clqi_plan *plan)
{
    for (size_t i = 0; i < TENSORS; i++) {
        const clqi_tensor_info info = {.path = "ramps", .stored_name = names[i], .stored_bytes = 1, .dtype = CLQ_F32};
        assert_ok(clqi_model_add(model, names[i], CLQI_STORED_F32, 2, (uint64_t[]){ROWS, COLUMNS}, &info, &test_error));
    }
    assert_ok(clqi_model_assign_roles(model, &test_error));
    assert_ok(clqi_plan_start(plan, model, 1, &test_error));
    plan->formats[0].options = *CLQ_QUANTIZE_OPTIONS(.scheme = "int8");
    clqi_request requests[TENSORS];
    const clqi_notifier silent = {0};
    assert_ok(clqi_requests_match(model, &toy_container,
                                  CLQ_CHECKPOINT_OPTIONS(.ignore = (const char *[]){"k_proj", NULL}), &silent, requests,
                                  &test_error));
    assert_ok(clqi_plan_select(plan, &toy_container, requests, NULL, &silent, &test_error));
}

static void a_toy_container_and_encoder_run(void **state)
{
    (void)state;
    clqi_source source = {.model = {.path = "ramps", .type = ""}, .read = read_ramp};
    clqi_plan plan;
    plan_toy(&source.model, &plan);
    assert_string_equal(plan.choices[3].why_kept, "odd");

    clqi_runner runner = {.context = open_reference(), .tile_bytes = 200, .work = {.source = &source, .sink_count = 1}};
    assert_ok(clqi_sink_create(&toy_container, sizeof(clqi_sink), &plan, 1, &runner.work.sinks[0], &test_error));
    runner.work.sinks[0]->files[0] =
        (clqi_sink_file){NULL, strdup("TOY!"), HEADER_BYTES, HEADER_BYTES + TENSORS * ROWS * COLUMNS};
    const clqi_encoder toy_encoder = {.encode = round_down, .needs_whole_rows = true};
    assert_ok(clqi_runner_start(&runner, &test_error));
    assert_ok(clqi_runner_stage(&runner, "out.toy", false, &(clqi_output_options){0}, &test_error));
    assert_ok(clqi_runner_run(&runner, (size_t[]){2}, 1, &toy_encoder, &test_error));
    /* The second run has another encoder, and must leave the finished tensor alone. */
    assert_ok(clqi_runner_run(&runner, NULL, 0, &clqi_round_to_nearest, &test_error));
    assert_ok(clqi_runner_finish(&runner, &test_error));
    assert_ok(clqi_runner_commit(&runner, &test_error));

    /* The errors of four values in a row are 0, 3/4, 1/2 and 1/4. */
    assert_true(clqi_work_error(&runner.work, 2, 0)->noise == ROWS * COLUMNS / 4.0 * (9 + 4 + 1) / 16);
    const char *bytes = read_file("out.toy", NULL);
    assert_memory_equal(bytes, "TOY!", HEADER_BYTES);
    for (size_t i = 0; i < TENSORS * ROWS * COLUMNS; i++) {
        const size_t tensor = i / (ROWS * COLUMNS), index = i % (ROWS * COLUMNS);
        assert_int_equal(bytes[HEADER_BYTES + i], tensor == 2 ? 2 + index * 3 / 4 : 'k');
    }
    clqi_runner_close(&runner, CLQ_OK, NULL);
    clq_context_destroy(runner.context);
    clqi_plan_free(&plan);
    clqi_model_free(&source.model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(a_toy_container_and_encoder_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
