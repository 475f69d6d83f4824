#include "jobs/checkpoint/side_output.h"

#include <stdlib.h>
#include <string.h>

#include "io/limits.h"
#include "io/path.h"

clq_status clqi_check_outside_output(const char *output, const char *path, clq_error *error)
{
    if (output && clqi_path_is_within(path, output))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: it needs a path outside the output", path);
    return CLQ_OK;
}

/* A calibrated job learns the text only after long work, which a refusal would waste. */
static bool is_refused_early(const clqi_checkpoint_job *job)
{
    return job->is_stepwise && !(job->path && clqi_output_is_unfinished(job->path));
}

clq_status clqi_check_side_output(const clqi_checkpoint_job *job, const char *path, const char *mark, const char *text,
                                  clq_error *error)
{
    CLQI_TRY(clqi_check_outside_output(job->path, path, error));
    const char *model = job->source->model.folder.path;
    if (!job->writes_gguf && model && clqi_path_is_within(path, model))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: it needs a path outside the model's folder, whose files are copied into the output",
                         path);
    if (clqi_team_rank(job->options.team) != 0)
        return CLQ_OK;
    CLQI_TRY(clqi_output_check(path, false, &(clqi_output_options){.force = true}, error));
    if (!clqi_path_is_file(path))
        return CLQ_OK;
    char *earlier = NULL;
    size_t bytes = 0;
    const bool is_of_kind = clqi_file_load(path, CLQI_MAX_JSON_BYTES, &earlier, &bytes, NULL) == CLQ_OK &&
                            (!bytes || strstr(earlier, mark));
    const bool differs = is_of_kind && (text ? strcmp(earlier, text) != 0 : is_refused_early(job));
    free(earlier);
    if (!is_of_kind)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: it already exists, and is another kind of file, so even --force leaves it", path);
    if (differs && !job->options.force)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it already exists; use --force to replace it", path);
    return CLQ_OK;
}

clq_status clqi_save_side_output(const clqi_checkpoint_job *job, const char *path, const char *mark, const char *text,
                                 clq_error *error)
{
    CLQI_TRY(clqi_check_side_output(job, path, mark, text, error));
    if (clqi_team_rank(job->options.team) != 0)
        return CLQ_OK;
    return clqi_output_save(path, &(clqi_output_options){.force = true}, text, strlen(text), error);
}
