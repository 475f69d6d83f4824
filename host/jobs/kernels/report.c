#include "jobs/kernels/report.h"

#include <math.h>
#include <stdlib.h>

#include "base/options.h"
#include "io/output.h"

clq_status clqi_kernel_job_begin(clq_kernel_report **report, const void *given, void *options, size_t options_size,
                                 clq_error *error)
{
    if (!report)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is nowhere to put the report");
    *report = NULL;
    return clqi_options_read(given, options, options_size, error);
}

clq_status clqi_read_seconds(double *seconds, double usual, clq_error *error)
{
    if (!isfinite(*seconds) || *seconds < 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the seconds must be above 0");
    *seconds = *seconds > 0 ? *seconds : usual;
    return CLQ_OK;
}

static const char *yes_or_no(bool answer)
{
    return answer ? "yes" : "no";
}

clqi_draft clqi_draft_start(const clq_device_info *device, const char *job)
{
    clqi_draft draft = {0};
    clqi_write_format(&draft.text, "clquant %s %s on %s\n%s, driver %s; %u compute units; ", clq_version(), job,
                      device->name, device->platform, device->driver, device->compute_units);
    clqi_write_format(&draft.text, "shared memory %s, exact floats %s, fp64 %s\n",
                      yes_or_no(device->shares_host_memory), yes_or_no(device->exact_float), yes_or_no(device->fp64));
    draft.json = json_pack("{ss+ si ss s{ss ss ss ss si sb sb sb}}", "format", "clquant-", job, "version",
                           CLQI_KERNEL_REPORT_VERSION, "clquant", clq_version(), "device", "name", device->name,
                           "vendor", device->vendor, "platform", device->platform, "driver", device->driver,
                           "compute_units", device->compute_units, "shares_host_memory", device->shares_host_memory,
                           "exact_float", device->exact_float, "fp64", device->fp64);
    return draft;
}

json_t *clqi_draft_set(clqi_draft *draft, json_t *object, const char *key, json_t *value)
{
    draft->has_failed |= json_object_set_new(object, key, value) != 0;
    return draft->has_failed ? NULL : value;
}

json_t *clqi_draft_append(clqi_draft *draft, json_t *array, json_t *value)
{
    draft->has_failed |= json_array_append_new(array, value) != 0;
    return draft->has_failed ? NULL : value;
}

json_t *clqi_json_of_failure(const clq_error *failure)
{
    return failure->status == CLQ_OK ? json_null() : json_string(failure->message);
}

clq_status clqi_save_store(json_t *document, const char *path, clq_error *error)
{
    char *text = NULL;
    size_t bytes = 0;
    clq_status status = document ? clqi_json_format(document, 2, &text, &bytes, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clqi_output_save(path, &(clqi_output_options){.force = true}, text, bytes, error);
    json_decref(document);
    free(text);
    return status;
}

void clqi_draft_discard(clqi_draft *draft)
{
    free(draft->text.chars);
    json_decref(draft->json);
}

clq_status clqi_draft_finish(clqi_draft *draft, uint64_t failures, clq_kernel_report **report, clq_error *error)
{
    char *text = NULL;
    char *json = NULL;
    clqi_draft_set(draft, draft->json, "failures", json_integer((json_int_t)failures));
    clq_status status = clqi_writer_finish(&draft->text, &text, NULL, error);
    if (status == CLQ_OK)
        status = draft->has_failed ? CLQI_OUT_OF_MEMORY(error) : clqi_json_format(draft->json, 2, &json, NULL, error);
    json_decref(draft->json);
    *report = status == CLQ_OK ? malloc(sizeof **report) : NULL;
    if (*report) {
        **report = (clq_kernel_report){text, json, failures};
        return CLQ_OK;
    }
    free(text);
    free(json);
    return status == CLQ_OK ? CLQI_OUT_OF_MEMORY(error) : status;
}

void clq_kernel_report_free(clq_kernel_report *report)
{
    if (!report)
        return;
    free((char *)report->text);
    free((char *)report->json);
    free(report);
}
