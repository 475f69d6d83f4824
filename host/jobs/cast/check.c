/* clq_cast_check(): a cast whose sink compares each tile with the user's files. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "io/path.h"
#include "jobs/cast/blocks.h"
#include "jobs/cast/input.h"

#define NO_BLOCK UINT64_MAX

/* One comparison of the files with one format. */
typedef struct check_pass {
    uint64_t probe; /* for another format: the block that the requested one got wrong. Else NO_BLOCK */
    bool probe_is_wrong;
    bool is_decided; /* the rest of the tiles cannot change what it says */
    uint64_t next_block;
    uint64_t wrong_blocks;
    uint64_t first_wrong_block;
    uint64_t last_wrong_block; /* a scale that spans several tiles is the same block in each */
    uint64_t wrong_padding;
} check_pass;

typedef struct check_job {
    clqi_cast_input input;
    clqi_file files[CLQI_PART_INPUT];
    check_pass pass;
    clq_cast_verdict verdict;
    clq_quantize_options other_format;
    clqi_writer details;
} check_job;

typedef struct check_sink {
    clqi_sink base;
    check_job *job;
} check_sink;

static clq_status open_files(check_job *job, const char *folder, const clq_quantized *whole, clq_error *error)
{
    /* A kernel may give its scales in either form. */
    for (int array = CLQI_PART_MULTIPLIERS; array >= 0; array--) {
        const bool is_required =
            array == CLQI_PART_CODES ||
            (array == CLQI_PART_SCALES && !whole->options.given_scales && !job->files[CLQI_PART_MULTIPLIERS].path);
        if (array == CLQI_PART_MULTIPLIERS || clqi_part_of(whole, array))
            CLQI_TRY(clqi_raw_file_open(folder, array, clqi_part_bytes(whole, array), is_required, &job->files[array],
                                        error));
    }
    return CLQ_OK;
}

static clq_status load_arrays(const check_job *job, clqi_scratch *multipliers, clqi_checked_tile *tile,
                              clq_error *error)
{
    CLQI_TRY(clqi_scratch_reserve(multipliers, clqi_part_bytes(tile->quantized, CLQI_PART_MULTIPLIERS), error));
    clqi_compute_multipliers(tile->quantized, multipliers->data);
    for (clqi_part part = 0; part < CLQI_PART_INPUT; part++) {
        if (!job->files[part].path)
            continue;
        tile->expected[part] =
            part == CLQI_PART_MULTIPLIERS ? multipliers->data : clqi_part_of(tile->quantized, part)->data;
        tile->bytes[part] = clqi_part_bytes(tile->quantized, part);
        tile->found[part] = malloc(tile->bytes[part] + 1);
        if (!tile->found[part])
            return CLQI_OUT_OF_MEMORY(error);
        const clqi_strips strips = clqi_locate_part(tile->tensor, &job->input.job.plan.formats[0].options,
                                                    tile->first_value, tile->quantized, part);
        CLQI_TRY(clqi_read_strips(&job->files[part], 0, strips, tile->found[part], error));
    }
    return CLQ_OK;
}

static bool is_identical(const clqi_checked_tile *tile)
{
    for (int array = 0; array < CLQI_PART_INPUT; array++)
        if (tile->found[array] && memcmp(tile->found[array], tile->expected[array], tile->bytes[array]) != 0)
            return false;
    return true;
}

/* The multipliers' padding is not defined. */
static uint64_t count_wrong_padding(const clqi_checked_tile *tile)
{
    uint64_t count = 0;
    for (int array = CLQI_PART_CODES; array <= CLQI_PART_SCALES; array++)
        for (uint64_t i = 0; tile->found[array] && i < tile->bytes[array]; i++)
            count += ((const char *)tile->found[array])[i] != ((const char *)tile->expected[array])[i];
    return count;
}

static void compare_blocks(check_job *job, const clqi_checked_tile *tile, uint64_t first_block)
{
    check_pass *pass = &job->pass;
    const uint64_t count = clqi_group_count(&tile->description.problem.geometry);
    for (uint64_t block = 0; block < count; block++) {
        const uint64_t number = first_block + block;
        if (clqi_block_is_right(tile, block))
            continue;
        if (pass->wrong_blocks == 0)
            pass->first_wrong_block = number;
        if (pass->wrong_blocks == 0 && pass->probe == NO_BLOCK)
            clqi_block_describe(tile, block, number, &job->details);
        pass->wrong_blocks += number != pass->last_wrong_block;
        pass->last_wrong_block = number;
        pass->probe_is_wrong |= number == pass->probe;
        clqi_block_mend(tile, block);
    }
    pass->wrong_padding += count_wrong_padding(tile);
}

static clq_status check_tile(clqi_tile_writer *writer, clqi_tile place, const clq_tensor *values,
                             const clq_quantized *quantized, clq_error *error)
{
    check_job *job = ((const check_sink *)writer->sink)->job;
    check_pass *pass = &job->pass;
    const clqi_stored_tensor *tensor = &writer->sink->plan->model->table.tensors[0];
    clq_quantize_options format = writer->sink->plan->formats[0].options;
    const clq_tensor view = clqi_tile_view(tensor, &format);
    const uint64_t span = clqi_scale_span(&view, &format), first_block = span ? place.first / span : pass->next_block;
    pass->is_decided = pass->wrong_blocks && first_block > pass->probe;
    if (pass->is_decided)
        return CLQI_FAIL(error, CLQ_CANCELLED, "the check needs no more tiles");
    clqi_checked_tile tile = {tensor, place.first, values, quantized, .description = clqi_description_of(quantized)};
    const clq_status status = load_arrays(job, &writer->staging, &tile, error);
    if (status == CLQ_OK && !is_identical(&tile))
        compare_blocks(job, &tile, first_block);
    pass->next_block += status == CLQ_OK ? clqi_group_count(&tile.description.problem.geometry) : 0;
    for (clqi_part part = 0; part < CLQI_PART_INPUT; part++)
        free(tile.found[part]);
    return status;
}

static clq_status run_pass(check_job *job, const clq_quantize_options *format, uint64_t probe, clq_error *error)
{
    static const clqi_container comparison = {.write = check_tile};
    clqi_plan *plan = &job->input.job.plan;
    clqi_runner *runner = &job->input.job.runner;
    job->pass = (check_pass){.probe = probe, .last_wrong_block = NO_BLOCK};
    plan->formats[0].options = *format;
    clqi_work_free(&runner->work);
    runner->work = (clqi_work){.source = runner->work.source, .sink_count = 1};
    runner->is_serial = true;
    CLQI_TRY(clqi_sink_create(&comparison, sizeof(check_sink), plan, 0, &runner->work.sinks[0], error));
    ((check_sink *)runner->work.sinks[0])->job = job;
    CLQI_TRY(clqi_runner_start(runner, error));
    const clq_status status = clqi_runner_run(runner, NULL, 0, &job->input.encoder, error);
    return job->pass.is_decided ? CLQ_OK : status;
}

static clq_status try_format(check_job *job, const clq_quantize_options *requested, const clq_quantize_options *other,
                             clq_error *error)
{
    clq_cast_verdict *verdict = &job->verdict;
    CLQI_TRY(run_pass(job, other, verdict->first_wrong_block, error));
    const check_pass pass = job->pass;
    if (pass.probe_is_wrong)
        return CLQ_OK;
    if (!verdict->other_format || (pass.wrong_blocks == 0 && !verdict->other_format_matches_all)) {
        job->other_format = *other;
        verdict->other_format = &job->other_format;
        verdict->other_format_matches_all = pass.wrong_blocks == 0;
    }
    clqi_write_text(&job->details,
                    pass.wrong_blocks ? "This block, but not all, would match" : "Every block would match");
    clqi_write_text(&job->details, " with");
    if (other->scale_rule != requested->scale_rule)
        clqi_write_format(&job->details, " --scale-rule %s", clq_scale_rule_name(other->scale_rule));
    if (other->arithmetic != requested->arithmetic)
        clqi_write_format(&job->details, " --arithmetic %s", clq_arithmetic_name(other->arithmetic));
    clqi_write_text(&job->details, ".\n");
    return CLQ_OK;
}

static clq_status try_other_formats(check_job *job, const clq_quantize_options *requested, clq_error *error)
{
    const clq_scheme_info *scheme = NULL;
    CLQI_TRY(clq_scheme_find(requested->scheme, &scheme, error));
    for (const clq_scale_rule *rule = scheme->rules; *rule != CLQ_RULE_DEFAULT; rule++) {
        clq_quantize_options other = *requested;
        other.scale_rule = *rule;
        if ((*rule != requested->scale_rule && requested->given_scales) ||
            (*rule == CLQ_RULE_SIGNED && requested->asymmetric))
            continue;
        if (*rule != requested->scale_rule)
            CLQI_TRY(try_format(job, requested, &other, error));
        other.arithmetic =
            requested->arithmetic == CLQ_ARITHMETIC_RECIPROCAL ? CLQ_ARITHMETIC_DIVIDE : CLQ_ARITHMETIC_RECIPROCAL;
        if (scheme->scale_format == CLQ_SCALE_FLOAT)
            CLQI_TRY(try_format(job, requested, &other, error));
    }
    if (!job->verdict.other_format)
        clqi_write_text(&job->details, "No other scale rule or arithmetic gives this block.\n");
    return CLQ_OK;
}

static clq_status make_report(check_job *job, const clq_quantized *whole, clq_cast_report **made, clq_error *error)
{
    /* The report is of the requested format, and of no error but the user's. */
    clqi_work *work = &job->input.job.runner.work;
    job->input.job.plan.formats[0].options = whole->options;
    *clqi_work_error(work, 0, 0) = (clqi_error_stats){0};
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        work->sinks[0]->placements[0].bytes += clqi_part_bytes(whole, part);
    CLQI_TRY(clqi_cast_report_make(&job->input.job, made, error));
    clq_cast_report *report = *made;
    CLQI_TRY(clqi_writer_finish(&job->details, &report->details, NULL, error));
    report->other_format = job->other_format;
    report->verdict = job->verdict;
    report->verdict.other_format = job->verdict.other_format ? &report->other_format : NULL;
    report->verdict.details = report->details;
    report->summary.seconds = clqi_now() - job->input.job.start_time;
    return CLQ_OK;
}

static clq_status run(check_job *job, const char *folder, clq_cast_report **report, clq_error *error)
{
    CLQI_TRY(clqi_cast_input_check_single(&job->input, error));
    const clq_quantized whole = clqi_describe_whole(&job->input.job.plan, 0);
    CLQI_TRY(open_files(job, folder, &whole, error));
    CLQI_TRY(run_pass(job, &whole.options, NO_BLOCK, error));
    const clqi_geometry geometry = clqi_description_of(&whole).problem.geometry;
    job->verdict = (clq_cast_verdict){
        .block_count = clqi_group_count(&geometry),
        .wrong_blocks = job->pass.wrong_blocks,
        .wrong_padding = job->pass.wrong_padding,
        .first_wrong_block = job->pass.first_wrong_block,
    };
    if (job->verdict.wrong_blocks)
        CLQI_TRY(try_other_formats(job, &whole.options, error));
    if (job->verdict.wrong_padding)
        clqi_write_format(&job->details, "Bytes of padding that are not zero: %" PRIu64 ".\n",
                          job->verdict.wrong_padding);
    return make_report(job, &whole, report, error);
}

clq_status clq_cast_check(clq_context *context, const char *input, const char *folder, const clq_cast_options *options,
                          clq_cast_report **report, clq_error *error)
{
    check_job job = {.input.job.runner.context = context};
    clq_cast_report *made = NULL;
    char *own_input = folder ? clqi_path_join(folder, "input.bin") : NULL;
    clq_status status = CLQ_OK;
    if (!folder || !report)
        status = CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a check needs a folder, and somewhere to put the report");
    else if (!own_input)
        status = CLQI_OUT_OF_MEMORY(error);
    else if (!clqi_path_is_folder(folder))
        status = CLQI_FAIL(error, CLQ_IO_ERROR, "%s: there is no such folder", folder);
    if (status == CLQ_OK)
        status = clqi_cast_input_open(&job.input, input, own_input, options, error);
    const fenv_t callers_mode = clqi_float_mode_reset();
    if (status == CLQ_OK)
        status = run(&job, folder, &made, error);
    clqi_float_mode_restore(&callers_mode);
    for (int array = 0; array < CLQI_PART_INPUT; array++)
        clqi_file_close(&job.files[array]);
    free(job.details.chars);
    free(own_input);
    clqi_cast_input_close(&job.input);
    if (status != CLQ_OK)
        clq_cast_report_destroy(made);
    if (report)
        *report = status == CLQ_OK ? made : NULL;
    return status;
}
