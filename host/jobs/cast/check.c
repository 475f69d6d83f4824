#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "io/path.h"
#include "jobs/cast/blocks.h"

#define NO_BLOCK UINT64_MAX

typedef struct check_job {
    clqi_cast_input input;
    clqi_file files[CLQI_CHECK_ARRAYS];
    clqi_writer details;
} check_job;

/* One comparison of the files with one format. */
typedef struct check_pass {
    uint64_t probe; /* for another format: the block that the requested one got wrong. Else NO_BLOCK */
    bool probe_is_wrong;
    uint64_t wrong_blocks;
    uint64_t first_wrong_block;
    uint64_t last_wrong_block; /* one scale for the tensor is the same block in every tile */
    uint64_t wrong_padding;
} check_pass;

static uint64_t array_bytes(const clq_quantized *quantized, int array)
{
    if (array == CLQI_CHECK_MULTIPLIERS)
        return clqi_tensor_count(&quantized->scales) * sizeof(float);
    return clqi_part_of(quantized, array) ? clq_tensor_bytes(clqi_part_of(quantized, array)) : 0;
}

static clq_status open_files(check_job *job, const char *folder, const clq_quantized *whole, clq_error *error)
{
    /* A kernel may give its scales in either form. */
    for (int array = CLQI_CHECK_MULTIPLIERS; array >= 0; array--) {
        const bool is_required =
            array == CLQI_PART_CODES ||
            (array == CLQI_PART_SCALES && !whole->options.given_scales && !job->files[CLQI_CHECK_MULTIPLIERS].path);
        if (array == CLQI_CHECK_MULTIPLIERS || clqi_part_of(whole, array))
            CLQI_TRY(clqi_raw_file_open(folder, clqi_check_array_name(array), array_bytes(whole, array), is_required,
                                        &job->files[array], error));
    }
    return CLQ_OK;
}

static clq_status load_arrays(const check_job *job, clqi_checked_tile *tile, clq_error *error)
{
    const clqi_tiles *tiles = &tile->encoder->tiles;
    const uint64_t first_scale = tiles->offsets[CLQI_PART_SCALES] / clq_dtype_size(tiles->tile.scales.dtype);
    float *multipliers = NULL;
    CLQI_TRY(clqi_encoder_multipliers(tile->encoder, &multipliers, error));
    memcpy(tile->expected, tiles->memory, sizeof tiles->memory);
    tile->expected[CLQI_CHECK_MULTIPLIERS] = multipliers;
    for (int array = 0; array < CLQI_CHECK_ARRAYS; array++) {
        const clqi_file *file = &job->files[array];
        if (!file->path)
            continue;
        tile->bytes[array] = array_bytes(&tiles->tile, array);
        tile->found[array] = malloc(tile->bytes[array] + 1);
        if (!tile->found[array])
            return CLQI_OUT_OF_MEMORY(error);
        CLQI_TRY(array == CLQI_CHECK_MULTIPLIERS
                     ? clqi_file_read(file, first_scale * sizeof(float), tile->found[array], tile->bytes[array], error)
                     : clqi_tiles_read(tiles, array, (clqi_place){file, 0}, tile->found[array], error));
    }
    return CLQ_OK;
}

static bool is_identical(const clqi_checked_tile *tile)
{
    for (int array = 0; array < CLQI_CHECK_ARRAYS; array++)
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

static void compare_blocks(check_job *job, const clqi_checked_tile *tile, uint64_t first_block, check_pass *pass)
{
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

/* Advances `first_block` to the next tile's. */
static clq_status check_tile(check_job *job, const clqi_encoder *encoder, uint64_t *first_block, check_pass *pass,
                             clq_error *error)
{
    const clq_quantized *quantized = &encoder->tiles.tile;
    clqi_checked_tile tile = {.encoder = encoder, .description = clqi_description_of(quantized)};
    const clq_status status = load_arrays(job, &tile, error);
    if (status == CLQ_OK && !is_identical(&tile))
        compare_blocks(job, &tile, *first_block, pass);
    if (quantized->options.grouping != CLQ_GROUPING_TENSOR)
        *first_block += clqi_group_count(&tile.description.problem.geometry);
    free(tile.expected[CLQI_CHECK_MULTIPLIERS]);
    for (int array = 0; array < CLQI_CHECK_ARRAYS; array++)
        free(tile.found[array]);
    return status;
}

static clq_status run_pass(check_job *job, const clq_quantize_options *format, uint64_t probe, check_pass *pass,
                           clq_error *error)
{
    *pass = (check_pass){.probe = probe, .last_wrong_block = NO_BLOCK};
    job->input.done = 0;
    clqi_encoder encoder;
    clq_status status = clqi_encoder_open(&job->input, 0, format, &encoder, error);
    uint64_t first_block = 0;
    for (uint64_t tile = 0; tile < encoder.tiles.count && status == CLQ_OK; tile++) {
        if (pass->wrong_blocks && first_block > probe)
            break;
        status = clqi_encoder_run(&encoder, tile, error);
        if (status == CLQ_OK)
            status = check_tile(job, &encoder, &first_block, pass, error);
    }
    clqi_encoder_close(&encoder);
    return status;
}

static clq_status try_format(check_job *job, const clq_quantize_options *requested, const clq_quantize_options *other,
                             clq_error *error)
{
    clq_cast_report *report = job->input.report;
    clq_cast_verdict *verdict = &report->verdict;
    check_pass pass;
    CLQI_TRY(run_pass(job, other, verdict->first_wrong_block, &pass, error));
    if (pass.probe_is_wrong)
        return CLQ_OK;
    if (!verdict->other_format || (pass.wrong_blocks == 0 && !verdict->other_format_matches_all)) {
        report->other_format = *other;
        verdict->other_format = &report->other_format;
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
        if (*rule != requested->scale_rule && requested->given_scales)
            continue;
        if (*rule != requested->scale_rule)
            CLQI_TRY(try_format(job, requested, &other, error));
        other.arithmetic =
            requested->arithmetic == CLQ_ARITHMETIC_RECIPROCAL ? CLQ_ARITHMETIC_DIVIDE : CLQ_ARITHMETIC_RECIPROCAL;
        if (scheme->scale_format == CLQ_SCALE_FLOAT)
            CLQI_TRY(try_format(job, requested, &other, error));
    }
    if (!job->input.report->verdict.other_format)
        clqi_write_text(&job->details, "No other scale rule or arithmetic gives this block.\n");
    return CLQ_OK;
}

static clq_status run(check_job *job, const char *folder, clq_error *error)
{
    clq_cast_report *report = job->input.report;
    clq_quantized whole;
    check_pass pass;
    CLQI_TRY(clqi_cast_input_check_single(&job->input, error));
    CLQI_TRY(clqi_cast_describe(&job->input, 0, &job->input.format, &whole, error));
    CLQI_TRY(open_files(job, folder, &whole, error));
    CLQI_TRY(run_pass(job, &whole.options, NO_BLOCK, &pass, error));
    const clqi_geometry geometry = clqi_description_of(&whole).problem.geometry;
    report->verdict = (clq_cast_verdict){
        .block_count = clqi_group_count(&geometry),
        .wrong_blocks = pass.wrong_blocks,
        .wrong_padding = pass.wrong_padding,
        .first_wrong_block = pass.first_wrong_block,
    };
    if (pass.wrong_blocks)
        CLQI_TRY(try_other_formats(job, &whole.options, error));
    if (pass.wrong_padding)
        clqi_write_format(&job->details, "Bytes of padding that are not zero: %" PRIu64 ".\n", pass.wrong_padding);
    CLQI_TRY(clqi_writer_finish(&job->details, &report->details, NULL, error));
    report->verdict.details = report->details;
    return CLQ_OK;
}

clq_status clq_cast_check(clq_context *context, const char *input, const char *folder, const clq_cast_options *options,
                          clq_cast_report **report, clq_error *error)
{
    check_job job = {0};
    char *own_input = folder ? clqi_path_join(folder, "input.bin") : NULL;
    clq_status status = CLQ_OK;
    if (!folder || !report)
        status = CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a check needs a folder, and somewhere to put the report");
    else if (!own_input)
        status = CLQI_OUT_OF_MEMORY(error);
    else if (!clqi_path_is_folder(folder))
        status = CLQI_FAIL(error, CLQ_IO_ERROR, "%s: there is no such folder", folder);
    if (status == CLQ_OK)
        status = clqi_cast_input_open(context, input, own_input, options, &job.input, error);
    if (status == CLQ_OK)
        status = run(&job, folder, error);
    for (int array = 0; array < CLQI_CHECK_ARRAYS; array++)
        clqi_file_close(&job.files[array]);
    free(job.details.chars);
    free(own_input);
    clqi_cast_input_close(&job.input);
    clqi_cast_report_finish(job.input.report, status, report);
    return status;
}
