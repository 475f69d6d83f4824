/* What lets a job continue. Beside the staged output, the file "job" says whose work it is, and each process appends to
 * a "journal-RANK" how far each tensor has come. A record is written only after the data that it speaks of is on disk,
 * so losing one loses no more than time. */
#ifndef CLQI_RUNNER_JOURNAL_H
#define CLQI_RUNNER_JOURNAL_H

#include "base/notify.h"
#include "runner/work.h"

typedef struct clqi_job_identity {
    char format[16];
    uint64_t input;   /* names, sizes and times of the shards */
    uint64_t options; /* what the outputs are to hold */
} clqi_job_identity;

typedef struct clqi_journal {
    clqi_work *work; /* NULL for a job that keeps no journal */
    clqi_output *output;
    uint32_t rank;
    clqi_job_identity identity;
    bool has_progress; /* it holds something worth keeping */
} clqi_journal;

clqi_job_identity clqi_identify(const clqi_work *work);

/* Keeps the work of an earlier run of the same job, or else starts anew with empty files. */
clq_status clqi_journal_begin(clqi_journal *journal, bool force, const clqi_notifier *notifier, clq_error *error);

/* Takes the progress and the measured errors of every process's journal into the work. */
clq_status clqi_journal_read(const clqi_journal *journal, clq_error *error);

/* Syncs the files of these tensors, and then records their progress. */
clq_status clqi_journal_commit(clqi_journal *journal, const size_t *tensors, size_t count, clq_error *error);

/* Tells whether every staged file has its size, and with `resizes` gives it that. */
clq_status clqi_size_files(const clqi_work *work, bool resizes, bool *were_sized, clq_error *error);

#endif
