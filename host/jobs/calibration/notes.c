/* Warnings about a table and its options. A model has hundreds of tensors, so a warning names only a few. */
#include <inttypes.h>

#include "base/size.h"
#include "base/text.h"
#include "jobs/calibration/compute.h"
#include "ops/context.h"

enum {
    MOST_NAMED = 3,
};

static const struct {
    clq_range_note note;
    const char *problem, *advice;
} kinds[] = {
    {CLQ_NOTE_NOT_FINITE, "values that are not finite were left out of", ""},
    {CLQ_NOTE_CLIPS_MUCH, "the range clips much of", "; check the model's accuracy, or try minmax"},
    {CLQ_NOTE_FEW_VALUES, "there are too few values to trust the range of", "; observe more samples"},
    {CLQ_NOTE_FAR_OUTLIERS, "nearly all counts are in the first bins of",
     "; if the largest values are masks, leave them out with --ignore-beyond"},
};

static void append_detail(clqi_text *text, clq_range_note note, const clq_histogram *seen, const clq_range *row)
{
    clqi_text_append(text, "%s'%.200s' (", text->length ? ", " : "", seen->name);
    if (note == CLQ_NOTE_NOT_FINITE)
        clqi_text_append(text, "%" PRIu64 " NaN, %" PRIu64 " infinite)", seen->nans, seen->infinities);
    else if (note == CLQ_NOTE_CLIPS_MUCH)
        clqi_text_append(text, "%.1f%%)", 100 * row->clipped_fraction);
    else if (note == CLQ_NOTE_FEW_VALUES)
        clqi_text_append(text, "%" PRIu64 ")", seen->count);
    else
        clqi_text_append(text, "%g to %g)", seen->min, seen->max);
}

void clqi_warn_of_notes(const clq_calibrator *calibrator, const clq_range *rows)
{
    for (size_t kind = 0; kind < CLQI_COUNT(kinds); kind++) {
        clqi_text named = {0};
        size_t count = 0;
        for (size_t i = 0; i < calibrator->count; i++)
            if (rows[i].notes & kinds[kind].note && count++ < MOST_NAMED)
                append_detail(&named, kinds[kind].note, &calibrator->histograms[i]->seen, &rows[i]);
        if (count > MOST_NAMED)
            clqi_text_append(&named, " and %zu more", count - MOST_NAMED);
        if (count)
            clqi_warn(clqi_context_notifier(calibrator->context), "%s %s%s", kinds[kind].problem, named.chars,
                      kinds[kind].advice);
    }
}

static bool uses_method(const clq_calibrate_options *options, clq_method method)
{
    bool is_used = options->method == method;
    for (size_t i = 0; i < options->rule_count; i++)
        is_used |= options->rules[i].method == method;
    return is_used;
}

void clqi_warn_of_idle_options(const clq_calibrator *calibrator, const clq_calibrate_options *given)
{
    const clqi_notifier *notifier = clqi_context_notifier(calibrator->context);
    if (given->percentile != 0 && !uses_method(given, CLQ_METHOD_PERCENTILE))
        clqi_warn(notifier, "percentile has no effect on the table unless the method is percentile");
    if ((given->classic || given->max_clipped != 0) && !uses_method(given, CLQ_METHOD_KL))
        clqi_warn(notifier, "classic and max-clipped have no effect on the table unless the method is kl");
    if (given->classic && given->max_clipped != 0)
        clqi_warn(notifier, "max-clipped has no effect with classic");
    if (given->asymmetric && given->method == CLQ_METHOD_KL)
        clqi_warn(notifier, "kl is always symmetric; for an asymmetric search, use the method mse");
}
