#include "jobs/checkpoint/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "io/path.h"
#include "io/writer.h"
#include "jobs/checkpoint/tile.h"
#include "jobs/team.h"

#define JOURNAL_FORMAT "clquant job 1"
#define OPTIONS_SHOWN 400
#define JOURNAL_PREFIX "journal-"

typedef struct record {
    uint64_t tensor;
    uint64_t done;
    double sums[CLQI_MAX_PRODUCTS][2]; /* signal and noise */
    uint64_t checksum;
} record;

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, clqi_min(sizeof word, count - done));
        hash ^= word;
        hash = clqi_random(&hash);
    }
    return hash + count;
}

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    return hash_bytes(hash, &number, sizeof number);
}

static uint64_t hash_input(const clqi_model *model)
{
    uint64_t hash = hash_bytes(model->dtype, model->type, strlen(model->type));
    for (size_t i = 0; i < model->folder.shard_count; i++) {
        const clqi_shard *shard = &model->folder.shards[i];
        hash = hash_bytes(hash, shard->name, strlen(shard->name));
        hash = hash_number(hash_number(hash, shard->size), (uint64_t)shard->modified_ns);
    }
    return hash;
}

/* The headers hold the version, the options, and the place of every part. */
static uint64_t hash_product(const clqi_job *job, const clqi_product *product, uint64_t hash)
{
    for (size_t i = 0; i < job->model.folder.shard_count; i++) {
        const clqi_product_shard *shard = &product->shards[i];
        hash = hash_bytes(hash, shard->name, strlen(shard->name));
        hash = hash_bytes(hash, shard->plan.header, shard->plan.header_bytes);
    }
    for (size_t i = 0; i < job->model.table.count && job->options.activation_table; i++)
        hash = hash_bytes(hash, &job->layers[i].largest_activation, sizeof(float));
    return hash;
}

clqi_job_identity clqi_job_identify(clqi_job *job)
{
    clqi_job_identity identity = {.format = JOURNAL_FORMAT, .input = hash_input(&job->model)};
    for (size_t i = 0; i < job->product_count; i++)
        identity.options = hash_product(job, &job->products[i], identity.options);
    job->identity = hash_bytes(0, &identity, sizeof identity);
    return identity;
}

static clq_status open_in_work(const clqi_job *job, const char *name, clqi_file *file, clq_error *error)
{
    char *path = clqi_path_join(job->output.work, name);
    const clq_status status = path ? clqi_file_open_writable(path, NULL, file, error) : CLQI_OUT_OF_MEMORY(error);
    free(path);
    return status;
}

static uint64_t checksum_of(const clqi_job *job, const record *entry)
{
    return hash_bytes(job->identity, entry, offsetof(record, checksum));
}

static void apply(clqi_job *job, const record *entry)
{
    if (entry->checksum != checksum_of(job, entry) || entry->tensor >= job->model.table.count)
        return;
    const size_t tensor = (size_t)entry->tensor;
    const clqi_work work = clqi_work_of(job, tensor);
    const bool is_whole = entry->done == work.units || (entry->done < work.units && entry->done % work.step == 0);
    if (!is_whole || entry->done <= job->layers[tensor].done)
        return;
    job->layers[tensor].done = entry->done;
    for (size_t i = 0; i < job->product_count; i++)
        job->products[i].targets[tensor].error =
            (clqi_error_stats){.signal = entry->sums[i][0], .noise = entry->sums[i][1], .count = 1};
}

static clq_status read_journal(clqi_job *job, const char *name, clq_error *error)
{
    clqi_file file = {0};
    clq_status status = open_in_work(job, name, &file, error);
    record entries[64];
    const uint64_t total = file.size / sizeof(record);
    for (uint64_t first = 0; first < total && status == CLQ_OK; first += CLQI_COUNT(entries)) {
        const uint64_t count = clqi_min(total - first, CLQI_COUNT(entries));
        status = clqi_file_read(&file, first * sizeof(record), entries, count * sizeof(record), error);
        for (uint64_t i = 0; i < count && status == CLQ_OK; i++)
            apply(job, &entries[i]);
    }
    clqi_file_close(&file);
    return status;
}

static bool is_journal(const char *name)
{
    return strncmp(name, JOURNAL_PREFIX, strlen(JOURNAL_PREFIX)) == 0;
}

clq_status clqi_journal_read(clqi_job *job, clq_error *error)
{
    clqi_listing listing = {0};
    clq_status status = clqi_folder_list(job->output.work, &listing, error);
    for (size_t i = 0; i < listing.count && status == CLQ_OK; i++) {
        if (is_journal(listing.names[i]))
            status = read_journal(job, listing.names[i], error);
    }
    clqi_listing_free(&listing);
    return status;
}

/* Leaves `identity` zeroed unless an earlier run left progress. */
static clq_status find_earlier_job(const clqi_job *job, clqi_job_identity *identity, char options[OPTIONS_SHOWN + 1],
                                   clq_error *error)
{
    clqi_listing listing = {0};
    CLQI_TRY(clqi_folder_list(job->output.work, &listing, error));
    bool has_journal = false;
    for (size_t i = 0; i < listing.count; i++)
        has_journal |= is_journal(listing.names[i]);
    clqi_listing_free(&listing);
    if (!has_journal)
        return CLQ_OK;
    clqi_file file = {0};
    clq_status status = open_in_work(job, "job", &file, error);
    if (status == CLQ_OK && file.size >= sizeof *identity)
        status = clqi_file_read(&file, 0, identity, sizeof *identity, error);
    if (status == CLQ_OK && file.size > sizeof *identity)
        status = clqi_file_read(&file, sizeof *identity, options, clqi_min(file.size - sizeof *identity, OPTIONS_SHOWN),
                                error);
    clqi_file_close(&file);
    return status;
}

/* Gives each staged shard its size, and tells whether all had it already. */
static clq_status size_shards(const clqi_job *job, bool resizes, bool *were_sized, clq_error *error)
{
    *were_sized = true;
    for (size_t i = 0; i < job->product_count * job->model.folder.shard_count; i++) {
        const clqi_product_shard *shard = &job->products[i % job->product_count].shards[i / job->product_count];
        clqi_file file = {0};
        CLQI_TRY(clqi_output_add(&job->output, shard->name, &file, error));
        *were_sized &= file.size == shard->plan.file_bytes;
        const clq_status status = resizes ? clqi_file_resize(&file, shard->plan.file_bytes, error) : CLQ_OK;
        clqi_file_close(&file);
        CLQI_TRY(status);
    }
    return CLQ_OK;
}

static clq_status start_anew(clqi_job *job, const clqi_job_identity *identity, clq_error *error)
{
    bool were_sized = false;
    clqi_file file = {0};
    job->has_progress = false;
    CLQI_TRY(clqi_output_restart(&job->output, error));
    CLQI_TRY(size_shards(job, true, &were_sized, error));
    CLQI_TRY(open_in_work(job, "job", &file, error));
    clq_status status = clqi_file_write(&file, 0, identity, sizeof *identity, error);
    /* Only to remind a user who comes back with other options. */
    const json_t *options = json_object_get(job->products[0].metadata, "clquant.options");
    if (status == CLQ_OK && options)
        status =
            clqi_file_write(&file, sizeof *identity, json_string_value(options), json_string_length(options), error);
    clqi_file_close(&file);
    return status;
}

clq_status clqi_journal_begin(clqi_job *job, const clqi_job_identity *identity, clq_error *error)
{
    clqi_job_identity earlier = {0};
    char options[OPTIONS_SHOWN + 1] = {0};
    job->has_progress = true;
    CLQI_TRY(find_earlier_job(job, &earlier, options, error));
    if (!earlier.format[0])
        return start_anew(job, identity, error);
    if (memcmp(&earlier, identity, sizeof earlier) == 0) {
        bool is_intact = false;
        CLQI_TRY(size_shards(job, false, &is_intact, error));
        return is_intact ? CLQ_OK : start_anew(job, identity, error);
    }
    const char *difference = earlier.input != identity->input ? "the input has changed since"
                                                              : "its options or clquant's version were different";
    if (!job->options.force)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: an earlier run is unfinished (in %s), but %s. Repeat that run to finish it, or use "
                         "--force to start again%s%s",
                         job->path, job->output.work, difference, *options ? ". It had " : "", options);
    clqi_warn(&job->notifier, "%s: an earlier run was unfinished, but %s: starting again", job->path, difference);
    return start_anew(job, identity, error);
}

static clq_status sync_shard(const clqi_job *job, size_t shard, clq_error *error)
{
    for (size_t i = 0; i < job->product_count; i++) {
        clqi_file file = {0};
        CLQI_TRY(clqi_output_add(&job->output, job->products[i].shards[shard].name, &file, error));
        const clq_status status = clqi_file_sync(&file, error);
        clqi_file_close(&file);
        CLQI_TRY(status);
    }
    return CLQ_OK;
}

static clq_status append(clqi_job *job, const char *records, size_t bytes, clq_error *error)
{
    char name[32];
    (void)snprintf(name, sizeof name, JOURNAL_PREFIX "%u", clqi_team_rank(job->options.team));
    clqi_file file = {0};
    CLQI_TRY(open_in_work(job, name, &file, error));
    /* Over a record that a kill cut short. */
    const clq_status status = clqi_file_write(&file, file.size - file.size % sizeof(record), records, bytes, error);
    clqi_file_close(&file);
    job->has_progress |= status == CLQ_OK;
    return status;
}

clq_status clqi_journal_commit(clqi_job *job, const bool *is_mine, size_t first, size_t last, clq_error *error)
{
    clqi_writer writer = {0};
    clq_status status = CLQ_OK;
    size_t synced = SIZE_MAX;
    for (size_t tensor = first; tensor <= last && status == CLQ_OK; tensor++) {
        const size_t shard = job->products[0].targets[tensor].shard;
        if (!is_mine[shard])
            continue;
        if (shard != synced)
            status = sync_shard(job, shard, error);
        synced = shard;
        record entry = {.tensor = tensor, .done = job->layers[tensor].done};
        for (size_t i = 0; i < job->product_count; i++) {
            entry.sums[i][0] = job->products[i].targets[tensor].error.signal;
            entry.sums[i][1] = job->products[i].targets[tensor].error.noise;
        }
        entry.checksum = checksum_of(job, &entry);
        clqi_write_bytes(&writer, &entry, sizeof entry);
    }
    if (status == CLQ_OK)
        status = writer.failed ? CLQI_OUT_OF_MEMORY(error) : append(job, writer.chars, writer.length, error);
    free(writer.chars);
    return status;
}
