#include "ops/trials/selection.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "ops/operations.h"

static const uint64_t largest_size = (uint64_t)1 << 40;

bool clqi_is_selected(const clqi_selection *selection, const clqi_variant *variant)
{
    if (selection->context->forced_variants.length)
        return clqi_variant_is_forced(selection->context, variant);
    return !selection->takes_only_suited || clqi_variant_suits(selection->context, variant);
}

static bool is_taken(const clqi_selection *selection, const clqi_operation *operation)
{
    if (selection->operation)
        return operation == selection->operation;
    for (size_t i = 0; i < operation->variant_count; i++)
        if (clqi_is_selected(selection, &operation->variants[i]))
            return true;
    return false;
}

const clqi_operation *clqi_selected_operation(const clqi_selection *selection, size_t index)
{
    for (size_t row = 0; clqi_operation_at(row); row++)
        if (is_taken(selection, clqi_operation_at(row)) && index-- == 0)
            return clqi_operation_at(row);
    return NULL;
}

bool clqi_selected_case(const clqi_selection *selection, const clqi_operation *operation, uint32_t index,
                        clqi_case *problem)
{
    if (selection->has_own_case) {
        *problem = selection->own_case;
        return index == 0;
    }
    for (uint32_t row = 0;; row++) {
        *problem = (clqi_case){0};
        if (!operation->bench_case || !operation->bench_case(row, problem))
            return false;
        if ((!selection->case_filter || strstr(problem->name.chars, selection->case_filter)) && index-- == 0)
            return true;
    }
}

const clqi_variant *clqi_first_choice(const clq_context *context, const clqi_operation *operation,
                                      const void *parameters)
{
    size_t turn = 0;
    return clqi_variant_next(context, operation, parameters, &turn);
}

clq_status clqi_select_operation(clq_context *context, const char *operation, clqi_selection *selection,
                                 clq_error *error)
{
    *selection = (clqi_selection){.context = context};
    if (!context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context is NULL");
    const clqi_operation *named = NULL;
    if (operation)
        CLQI_TRY(clqi_operation_find(operation, &named, error));
    if (!context->device)
        return CLQI_FAIL(error, CLQ_NO_DEVICE, "this needs an OpenCL device: the reference has no kernels");
    if (named && !is_taken(selection, named))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is not a variant of %s", context->forced_variants.chars,
                         named->name);
    selection->operation = named;
    return CLQ_OK;
}

static clq_status parse_shape(const char *shape, clqi_request *request, clq_error *error)
{
    char *end = NULL;
    for (const char *rest = shape; !end || *end; rest = end + 1) {
        const uint64_t size = strtoull(rest, &end, 10);
        if (!isdigit((unsigned char)*rest) || !strchr("xX,", *end) || size == 0 || size > largest_size ||
            request->size_count == CLQI_COUNT(request->sizes))
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is not a shape: give sizes above 0, as in 4096x1024",
                             shape);
        request->sizes[request->size_count++] = size;
    }
    return CLQ_OK;
}

static clq_status check_filter(const clqi_selection *selection, clq_error *error)
{
    clqi_selection unfiltered = *selection;
    unfiltered.case_filter = NULL;
    clqi_text names = {0};
    clqi_case problem;
    const clqi_operation *operation;
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++) {
        if (clqi_selected_case(selection, operation, 0, &problem))
            return CLQ_OK;
        for (uint32_t i = 0; clqi_selected_case(&unfiltered, operation, i, &problem); i++)
            clqi_text_append(&names, "%s%s", names.length ? ", " : "", problem.name.chars);
    }
    if (!names.length)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "this operation has no standard cases");
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "no case's name contains '%s'; they are %s", selection->case_filter,
                     names.chars);
}

/* An operation that accepts nonsense for an option does not read it. */
static clq_status check_is_read(const clqi_operation *operation, bool is_given, clqi_request nonsense,
                                const char *option, clq_error *error)
{
    clqi_case ignored = {0};
    if (is_given && operation->requested_case(&nonsense, &ignored, NULL) == CLQ_OK)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s takes no %s", operation->name, option);
    return CLQ_OK;
}

clq_status clqi_select_cases(clqi_selection *selection, const char *case_filter, const char *shape,
                             clqi_request request, clq_error *error)
{
    selection->case_filter = case_filter;
    selection->has_own_case = shape || request.scheme || request.scale_rule || request.dtype;
    if (!selection->has_own_case)
        return check_filter(selection, error);
    if (!selection->operation)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a shape, scheme, rule or dtype needs the name of an operation");
    if (case_filter)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "choose among the standard cases or describe one, not both");
    if (!selection->operation->requested_case)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s has only its standard cases", selection->operation->name);
    const clqi_operation *operation = selection->operation;
    CLQI_TRY(check_is_read(operation, request.scheme, (clqi_request){.scheme = "?"}, "scheme", error));
    CLQI_TRY(check_is_read(operation, request.scale_rule, (clqi_request){.scale_rule = "?"}, "scale rule", error));
    CLQI_TRY(check_is_read(operation, request.dtype, (clqi_request){.dtype = CLQ_I32}, "dtype", error));
    if (shape)
        CLQI_TRY(parse_shape(shape, &request, error));
    return operation->requested_case(&request, &selection->own_case, error);
}
