/* What lets a job continue. Beside the staged output, the file "job" says whose work it is, and each process appends to
 * a "journal-RANK" how far each tensor has come. A record is written only after the data that it speaks of is on disk,
 * so losing one loses no more than time. */
#ifndef CLQI_JOBS_CHECKPOINT_JOURNAL_H
#define CLQI_JOBS_CHECKPOINT_JOURNAL_H

#include "jobs/checkpoint/job.h"

typedef struct clqi_job_identity {
    char format[16];
    uint64_t input;   /* names, sizes and times of the shards */
    uint64_t options; /* what the outputs are to hold */
} clqi_job_identity;

/* Also sets job->identity. */
clqi_job_identity clqi_job_identify(clqi_job *job);

/* Keeps the work of an earlier run of the same job, or else starts anew with empty shards. */
clq_status clqi_journal_begin(clqi_job *job, const clqi_job_identity *identity, clq_error *error);

/* Takes the progress and the measured errors of every process's journal into the job. */
clq_status clqi_journal_read(clqi_job *job, clq_error *error);

/* Syncs the shards of the tensors `first` to `last` whose shards are marked in `is_mine`, then records their progress.
 */
clq_status clqi_journal_commit(clqi_job *job, const bool *is_mine, size_t first, size_t last, clq_error *error);

#endif
