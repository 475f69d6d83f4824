#include "runner/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "io/path.h"
#include "io/writer.h"

#define JOURNAL_FORMAT "clquant job 1"
#define JOURNAL_PREFIX "journal-"

enum {
    OUTPUTS_IN_A_RECORD = 7, /* part of the stored format */
    SETTINGS_BYTES = sizeof(((clqi_text *)NULL)->chars) - 1,
};

/* Each further seven outputs have a record of their own, whose `tensor` is higher by the number of tensors. */
typedef struct record {
    uint64_t tensor;
    uint64_t done;                       /* rows, or bytes of a tensor that is only copied */
    double sums[OUTPUTS_IN_A_RECORD][2]; /* signal and noise */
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

clqi_job_identity clqi_identify(const clqi_work *work)
{
    const clqi_model *model = &work->source->model;
    uint64_t input = hash_bytes(model->dtype, model->type, strlen(model->type)), options = 0;
    for (size_t i = 0; i < model->folder.shard_count; i++) {
        const clqi_shard *shard = &model->folder.shards[i];
        input = hash_bytes(input, shard->name, strlen(shard->name));
        input = hash_bytes(input, &shard->size, sizeof shard->size);
        input = hash_bytes(input, &shard->modified_ns, sizeof shard->modified_ns);
    }
    if (work->fingerprint)
        input = hash_bytes(input, work->fingerprint, strlen(work->fingerprint));
    /* The headers hold the version, the options, and the place of every part. */
    for (size_t i = 0; i < work->sink_count; i++) {
        const clqi_sink *sink = work->sinks[i];
        for (const clqi_sink_file *file = sink->files; file < sink->files + sink->file_count; file++) {
            options = hash_bytes(options, file->name, file->name ? strlen(file->name) : 0);
            options = hash_bytes(options, file->header, file->header_bytes);
        }
        for (size_t j = 0; j < model->table.count && sink->plan->table; j++)
            options = hash_bytes(options, &sink->plan->choices[j].input_amax, sizeof(float));
        for (size_t j = 0; j < model->table.count; j++) {
            const clqi_stored_tensor *tensor = &model->table.tensors[j];
            const clqi_format *format = sink->plan->choices[j].format;
            const float *importances = sink->plan->choices[j].importances;
            if (format && sink->plan->follows_recipe)
                options = hash_bytes(options + j, &format->options.scale_rule, sizeof format->options.scale_rule);
            if (importances)
                options = hash_bytes(options + j, importances, tensor->shape[tensor->rank - 1] * sizeof(float));
        }
    }
    return (clqi_job_identity){JOURNAL_FORMAT, input, options};
}

static clq_status open_in_work(const clqi_journal *journal, const char *name, clqi_file *file, clq_error *error)
{
    char *path = clqi_path_join(journal->output->work, name);
    const clq_status status = path ? clqi_file_open_writable(path, NULL, file, error) : CLQI_OUT_OF_MEMORY(error);
    free(path);
    return status;
}

static uint64_t checksum_of(const clqi_journal *journal, const record *entry)
{
    return hash_bytes(hash_bytes(0, &journal->identity, sizeof journal->identity), entry, offsetof(record, checksum));
}

static uint64_t row_length(const clqi_cut *cut)
{
    return cut->view.rank == 1 ? 1 : clqi_max(cut->view.shape[1], 1);
}

static void apply(const clqi_journal *journal, const record *entry)
{
    const clqi_work *work = journal->work;
    const size_t count = work->source->model.table.count;
    if (entry->checksum != checksum_of(journal, entry) || entry->tensor >= count * work->sink_count)
        return;
    const size_t tensor = entry->tensor % count, first_output = entry->tensor / count * OUTPUTS_IN_A_RECORD;
    const clqi_cut cut = clqi_work_cut(work, tensor, UINT64_MAX, false);
    clqi_tensor_state *state = &work->states[tensor];
    const uint64_t done = clqi_multiply(entry->done, row_length(&cut));
    const bool is_on_a_cut = done < state->total && cut.steps[0] && entry->done % cut.steps[0] == 0;
    if ((done != state->total && !is_on_a_cut) || done < state->done)
        return;
    state->done = done;
    for (size_t i = 0; i < OUTPUTS_IN_A_RECORD && first_output + i < work->sink_count; i++)
        *clqi_work_error(work, tensor, first_output + i) =
            (clqi_error_stats){.signal = entry->sums[i][0], .noise = entry->sums[i][1], .count = 1};
}

static clq_status read_records(const clqi_journal *journal, const char *name, clq_error *error)
{
    clqi_file file = {0};
    clq_status status = open_in_work(journal, name, &file, error);
    record entries[64];
    const uint64_t total = file.size / sizeof(record);
    for (uint64_t first = 0; first < total && status == CLQ_OK; first += CLQI_COUNT(entries)) {
        const uint64_t count = clqi_min(total - first, CLQI_COUNT(entries));
        status = clqi_file_read(&file, first * sizeof(record), entries, count * sizeof(record), error);
        for (uint64_t i = 0; i < count && status == CLQ_OK; i++)
            apply(journal, &entries[i]);
    }
    clqi_file_close(&file);
    return status;
}

static bool is_journal(const char *name)
{
    return strncmp(name, JOURNAL_PREFIX, strlen(JOURNAL_PREFIX)) == 0;
}

clq_status clqi_journal_read(const clqi_journal *journal, clq_error *error)
{
    clqi_listing listing = {0};
    clq_status status = clqi_folder_list(journal->output->work, &listing, error);
    for (size_t i = 0; i < listing.count && status == CLQ_OK; i++) {
        if (is_journal(listing.names[i]))
            status = read_records(journal, listing.names[i], error);
    }
    clqi_listing_free(&listing);
    return status;
}

/* The file "job" holds the identity, and then each output's settings to remind a user who comes back with others. */
typedef struct job_file {
    clqi_job_identity identity;
    clqi_text settings;
} job_file;

/* Leaves `earlier` zeroed unless an earlier run left progress. */
static clq_status find_earlier_job(const clqi_journal *journal, job_file *earlier, clq_error *error)
{
    clqi_listing listing = {0};
    CLQI_TRY(clqi_folder_list(journal->output->work, &listing, error));
    bool has_journal = false;
    for (size_t i = 0; i < listing.count; i++)
        has_journal |= is_journal(listing.names[i]);
    clqi_listing_free(&listing);
    clqi_file file = {0};
    clq_status status = has_journal ? open_in_work(journal, "job", &file, error) : CLQ_OK;
    if (status == CLQ_OK && file.size >= sizeof earlier->identity)
        status =
            clqi_file_read(&file, 0, earlier, clqi_min(file.size, sizeof earlier->identity + SETTINGS_BYTES), error);
    clqi_file_close(&file);
    return status;
}

clq_status clqi_size_files(const clqi_work *work, bool resizes, bool *were_sized, clq_error *error)
{
    *were_sized = true;
    for (clqi_sink *const *sink = work->sinks; sink < work->sinks + work->sink_count; sink++) {
        for (size_t i = 0; i < (*sink)->file_count; i++) {
            clqi_file file = {0};
            CLQI_TRY(clqi_sink_open_file(*sink, i, &file, error));
            *were_sized &= file.size == (*sink)->files[i].bytes;
            const clq_status status = resizes ? clqi_file_resize(&file, (*sink)->files[i].bytes, error) : CLQ_OK;
            clqi_file_close(&file);
            CLQI_TRY(status);
        }
    }
    return CLQ_OK;
}

static clq_status start_anew(clqi_journal *journal, const job_file *job, clq_error *error)
{
    bool were_sized = false;
    clqi_file file = {0};
    journal->has_progress = false;
    CLQI_TRY(clqi_output_restart(journal->output, error));
    CLQI_TRY(clqi_size_files(journal->work, true, &were_sized, error));
    CLQI_TRY(open_in_work(journal, "job", &file, error));
    const clq_status status = clqi_file_write(&file, 0, job, sizeof job->identity + job->settings.length, error);
    clqi_file_close(&file);
    return status;
}

clq_status clqi_journal_begin(clqi_journal *journal, bool force, const clqi_notifier *notifier, clq_error *error)
{
    const clqi_work *work = journal->work;
    job_file earlier = {0}, own = {.identity = journal->identity};
    for (size_t i = 0; i < work->sink_count && work->sinks[i]->settings; i++)
        clqi_text_append(&own.settings, "%s%s", i ? " " : "", work->sinks[i]->settings);
    CLQI_TRY(find_earlier_job(journal, &earlier, error));
    bool is_intact = memcmp(&earlier.identity, &own.identity, sizeof own.identity) == 0;
    if (is_intact || !earlier.identity.format[0]) {
        CLQI_TRY(is_intact ? clqi_size_files(work, false, &is_intact, error) : CLQ_OK);
        return is_intact ? CLQ_OK : start_anew(journal, &own, error);
    }
    /* Repeating the earlier command helps only if this one differs from it. */
    const bool has_same_input = earlier.identity.input == own.identity.input;
    const bool can_be_repeated = has_same_input && strcmp(earlier.settings.chars, own.settings.chars) != 0;
    const char *difference = !has_same_input               ? "the input has changed since"
                             : can_be_repeated             ? "its options or clquant's version were different"
                             : work->sinks[0]->plan->table ? "its calibration table or clquant's version was different"
                                                           : "its dtype or clquant's version was different";
    if (force) {
        clqi_warn(notifier, "%s: an earlier run was unfinished, but %s: starting again", journal->output->path,
                  difference);
        return start_anew(journal, &own, error);
    }
    return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: an earlier run is unfinished (in %s), but %s. %s%s%s",
                     journal->output->path, journal->output->work, difference,
                     can_be_repeated ? "Repeat that run to finish it, or use --force to start again"
                                     : "This run cannot continue it: use --force to start again",
                     can_be_repeated && earlier.settings.chars[0] ? ". It had " : "",
                     can_be_repeated ? earlier.settings.chars : "");
}

static clq_status sync_files(const clqi_sink *sink, const size_t *tensors, size_t count, clq_error *error)
{
    for (size_t i = 0; i < count; i++) {
        const size_t index = sink->placements[tensors[i]].file;
        if (i > 0 && index == sink->placements[tensors[i - 1]].file)
            continue;
        clqi_file file = {0};
        CLQI_TRY(clqi_sink_open_file(sink, index, &file, error));
        const clq_status status = clqi_file_sync(&file, error);
        clqi_file_close(&file);
        CLQI_TRY(status);
    }
    return CLQ_OK;
}

static void write_records(const clqi_journal *journal, size_t tensor, clqi_writer *writer)
{
    const clqi_work *work = journal->work;
    const clqi_cut cut = clqi_work_cut(work, tensor, UINT64_MAX, false);
    const uint64_t done = work->states[tensor].done;
    /* A record cannot say that part of a row is done. */
    for (size_t first = 0; first < work->sink_count && done % row_length(&cut) == 0; first += OUTPUTS_IN_A_RECORD) {
        record entry = {.tensor = tensor + first / OUTPUTS_IN_A_RECORD * work->source->model.table.count,
                        .done = done / row_length(&cut)};
        for (size_t i = 0; i < OUTPUTS_IN_A_RECORD && first + i < work->sink_count; i++) {
            entry.sums[i][0] = clqi_work_error(work, tensor, first + i)->signal;
            entry.sums[i][1] = clqi_work_error(work, tensor, first + i)->noise;
        }
        entry.checksum = checksum_of(journal, &entry);
        clqi_write_bytes(writer, &entry, sizeof entry);
    }
}

clq_status clqi_journal_commit(clqi_journal *journal, const size_t *tensors, size_t count, clq_error *error)
{
    for (size_t i = 0; i < journal->work->sink_count; i++)
        CLQI_TRY(sync_files(journal->work->sinks[i], tensors, count, error));
    clqi_writer writer = {0};
    for (size_t i = 0; i < count; i++)
        write_records(journal, tensors[i], &writer);
    char name[32];
    (void)snprintf(name, sizeof name, JOURNAL_PREFIX "%u", journal->rank);
    clqi_file file = {0};
    clq_status status = writer.failed ? CLQI_OUT_OF_MEMORY(error) : open_in_work(journal, name, &file, error);
    /* The new records go over one that a kill cut short. */
    if (status == CLQ_OK)
        status = clqi_file_write(&file, file.size - file.size % sizeof(record), writer.chars, writer.length, error);
    clqi_file_close(&file);
    free(writer.chars);
    journal->has_progress |= status == CLQ_OK;
    return status;
}
