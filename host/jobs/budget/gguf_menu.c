/* llama.cpp takes any type for any tensor, so each tensor of the file is a set. */
#include <string.h>

#include "base/size.h"
#include "containers/gguf/types.h"
#include "jobs/budget/menu.h"

/* Where super-blocks divide the row, they lose less than the types of the second list at every size. */
static const char *const super_block_types[] = {"Q2_K", "Q3_K", "IQ4_XS", "Q4_K", "Q5_K", "Q6_K"};
static const char *const short_block_types[] = {"MXFP4", "Q4_0", "IQ4_NL", "Q4_1", "Q5_0", "Q5_1"};

enum {
    SUPER_BLOCK = 256,
};

static const clqi_gguf_source *source_of(const clqi_checkpoint_job *draft)
{
    return (const clqi_gguf_source *)draft->source;
}

static size_t leader(const clqi_checkpoint_job *draft, size_t tensor, size_t *memory)
{
    (void)memory;
    const clqi_gguf_place *places = source_of(draft)->places;
    if (draft->plans[0].choices[tensor].is_fixed)
        return CLQI_NO_TENSOR;
    const bool is_stacked = source_of(draft)->gguf.tensors[places[tensor].stored].rank > 2;
    size_t first = is_stacked ? 0 : tensor;
    while (places[first].stored != places[tensor].stored)
        first++;
    return first;
}

/* NULL if the source has the tensor in floats. */
static const clq_gguf_type *stored_quantized_type(const clqi_checkpoint_job *draft, size_t tensor)
{
    const clqi_gguf_source *source = source_of(draft);
    const clq_gguf_type *type = source->gguf.tensors[source->places[tensor].stored].type;
    return !source->folder && type->scheme ? type : NULL;
}

static uint64_t bytes(const clqi_checkpoint_job *draft, const clqi_menu *menu, size_t tensor,
                      const clqi_candidate *candidate)
{
    const clqi_gguf_source *source = source_of(draft);
    const uint64_t columns = source->gguf.tensors[source->places[tensor].stored].columns;
    const clq_gguf_type *type = clqi_gguf_type_named(candidate->entry.scheme);
    const bool is_usual =
        (type->block_values == SUPER_BLOCK) == (columns % SUPER_BLOCK == 0) || strcmp(type->name, "Q8_0") == 0;
    bool is_wanted = candidate == &menu->candidates[menu->candidate_count - 1] || (is_usual && !menu->listed_count);
    /* A listed type whose block does not divide the row gives way to llama-quantize's stand-in. */
    for (const clqi_candidate *listed = menu->candidates; listed < menu->candidates + menu->listed_count; listed++)
        is_wanted |= clqi_gguf_type_for_row(clqi_gguf_type_named(listed->entry.scheme), columns) == type;
    /* No type that is as large as a quantized source's can be better than a copy. */
    const clq_gguf_type *stored = stored_quantized_type(draft, tensor);
    if (stored && type->block_bytes * stored->block_values >= stored->block_bytes * type->block_values)
        is_wanted = type == stored;
    if (!is_wanted || columns % type->block_values)
        return 0;
    return source->base.model.table.tensors[tensor].count / type->block_values * type->block_bytes;
}

static bool may_keep(const clqi_checkpoint_job *draft, size_t tensor)
{
    (void)draft, (void)tensor;
    return true;
}

static void add_candidate(clqi_menu *menu, const clq_gguf_type *type, bool may_repeat)
{
    for (size_t i = 0; i < menu->candidate_count && !may_repeat; i++) {
        if (menu->candidates[i].entry.scheme == type->name)
            return;
    }
    menu->candidates[menu->candidate_count++] =
        (clqi_candidate){.entry.scheme = type->name, .format.options = *CLQ_QUANTIZE_OPTIONS(.scheme = type->scheme)};
}

/* A mix such as Q4_K_M stands for its base type. */
static clq_status add_listed(const char *names, clqi_menu *menu, clq_error *error)
{
    for (const char *name = names; name; name = strchr(name, ',')) {
        name += menu->candidate_count > 0;
        name += strspn(name, " ");
        clqi_text text = {0};
        clqi_text_append(&text, "%.*s", (int)strcspn(name, ","), name);
        const clqi_mix *mix = NULL;
        const bool is_mix = clqi_mix_find(text.chars, text.length, &mix, NULL) == CLQ_OK && mix->base;
        const clq_gguf_type *type = NULL;
        CLQI_TRY(clqi_gguf_type_parse(is_mix ? mix->base : text.chars, &type, error));
        add_candidate(menu, type, false);
    }
    menu->listed_count = menu->candidate_count;
    return CLQ_OK;
}

clq_status clqi_gguf_menu(const clqi_checkpoint_job *draft, const clq_checkpoint_options *options, clqi_menu *menu,
                          clq_error *error)
{
    CLQI_TRY(add_listed(options->scheme, menu, error));
    for (size_t i = 0; i < CLQI_COUNT(super_block_types); i++)
        add_candidate(menu, clqi_gguf_type_named(super_block_types[i]), false);
    for (size_t i = 0; i < CLQI_COUNT(short_block_types); i++)
        add_candidate(menu, clqi_gguf_type_named(short_block_types[i]), false);
    add_candidate(menu, clqi_gguf_type_named("Q8_0"), false);
    for (size_t i = 0; i < draft->source->model.table.count; i++) {
        if (stored_quantized_type(draft, i))
            add_candidate(menu, stored_quantized_type(draft, i), false);
    }
    add_candidate(menu, clqi_gguf_type_of_dtype(draft->source->model.dtype == CLQ_BF16 ? CLQ_BF16 : CLQ_F16), true);
    static const clqi_menu_rules rules = {leader, bytes, may_keep};
    CLQI_TRY(clqi_menu_fill(menu, draft, &rules, error));
    for (clqi_menu_set *set = menu->sets; set < menu->sets + menu->set_count; set++) {
        const clq_gguf_type *stored = stored_quantized_type(draft, set->first_tensor);
        for (size_t i = 0; stored && i < menu->candidate_count; i++)
            set->is_copy[i] = menu->candidates[i].entry.scheme == stored->name;
    }
    return CLQ_OK;
}
