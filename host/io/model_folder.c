#include "io/model_folder.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/json.h"
#include "io/path.h"
#include "io/safetensors.h"

#define USUAL_NAME "model.safetensors"
#define INDEX_SUFFIX ".safetensors.index.json"

/* Takes over `path`, which is NULL if its allocation failed. The caller has made room in folder->shards. */
static clq_status add_shard(clqi_model_folder *folder, char *path, size_t name_length, clq_error *error)
{
    if (!path)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_shard *shard = &folder->shards[folder->shard_count++];
    shard->path = path;
    shard->name = path + strlen(path) - name_length;
    clqi_file file = {0};
    CLQI_TRY(clqi_file_open(path, &file, error));
    shard->size = file.size;
    shard->modified_ns = file.modified_ns;
    const clq_status status = clqi_safetensors_read(&file, &shard->table, error);
    clqi_file_close(&file);
    return status;
}

static clq_status add_named_shard(clqi_model_folder *folder, const char *name, clq_error *error)
{
    return add_shard(folder, clqi_path_join(folder->path, name), strlen(name), error);
}

static clq_status make_room(clqi_model_folder *folder, size_t shards, clq_error *error)
{
    folder->shards = calloc(shards + 1, sizeof *folder->shards);
    return folder->shards ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status load_json(const clqi_model_folder *folder, const char *name, json_t **object, clq_error *error)
{
    char *path = clqi_path_join(folder->path, name);
    const clq_status status = path ? clqi_json_load(path, object, error) : CLQI_OUT_OF_MEMORY(error);
    free(path);
    return status;
}

static clq_status check_shard_name(const char *name, const char *tensor, clq_error *error)
{
    if (!name)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the shard of '%s' is not a file name", tensor);
    CLQI_TRY(clqi_path_check_inside(name, error));
    if (!clqi_path_has_suffix(name, ".safetensors"))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the shard '%s' is not a .safetensors file", name);
    return CLQ_OK;
}

/* Makes each shard's name a key of `shards`. */
static clq_status collect_shards(json_t *weight_map, json_t *shards, clq_error *error)
{
    if (json_object_size(weight_map) == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no \"weight_map\" of tensors");
    const char *tensor = NULL;
    json_t *value = NULL;
    json_object_foreach(weight_map, tensor, value)
    {
        const char *name = json_string_value(value);
        if (name && json_object_get(shards, name))
            continue;
        CLQI_TRY(check_shard_name(name, tensor, error));
        if (json_object_set_new(shards, name, json_null()))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

static int compare_shards(const void *first, const void *second)
{
    return strcmp(((const clqi_shard *)first)->name, ((const clqi_shard *)second)->name);
}

static clq_status check_index(const clqi_model_folder *folder, json_t *weight_map, clq_error *error)
{
    const char *tensor = NULL;
    json_t *value = NULL;
    json_object_foreach(weight_map, tensor, value)
    {
        const clqi_shard key = {.name = json_string_value(value)};
        const clqi_shard *shard = bsearch(&key, folder->shards, folder->shard_count, sizeof key, compare_shards);
        if (!clqi_tensor_table_find(&shard->table, tensor))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it lacks the tensor '%s', which %s puts there", shard->path,
                             tensor, folder->index_name);
    }
    return CLQ_OK;
}

static clq_status follow_index(clqi_model_folder *folder, const char *index_name, clq_error *error)
{
    folder->index_name = strdup(index_name);
    if (!folder->index_name)
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(load_json(folder, index_name, &folder->index, error));
    json_t *weight_map = json_object_get(folder->index, "weight_map");
    json_t *shards = json_object();
    clq_status status = shards ? collect_shards(weight_map, shards, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = make_room(folder, json_object_size(shards), error);
    else
        clqi_error_prefix(error, "%s/%s", folder->path, index_name);
    for (void *at = json_object_iter(shards); at && status == CLQ_OK; at = json_object_iter_next(shards, at))
        status = add_named_shard(folder, json_object_iter_key(at), error);
    json_decref(shards);
    CLQI_TRY(status);
    qsort(folder->shards, folder->shard_count, sizeof *folder->shards, compare_shards);
    return check_index(folder, weight_map, error);
}

static bool is_listed(const clqi_listing *listing, const char *name)
{
    for (size_t i = 0; i < listing->count; i++) {
        if (strcmp(listing->names[i], name) == 0)
            return true;
    }
    return false;
}

/* Hidden files include the "._NAME" that macOS leaves beside each copy. */
static bool is_visible_with(const char *name, const char *suffix)
{
    return name[0] != '.' && clqi_path_has_suffix(name, suffix);
}

static const char *first_with(const clqi_listing *listing, const char *suffix)
{
    for (size_t i = 0; i < listing->count; i++) {
        if (is_visible_with(listing->names[i], suffix))
            return listing->names[i];
    }
    return NULL;
}

/* Without an index, only names such as model-00001-of-00003 can show that a shard is missing. */
static clq_status check_numbering(const clqi_model_folder *folder, const clqi_listing *listing, const char *name,
                                  clq_error *error)
{
    const char *of = strstr(name, "-of-");
    int digits = 0;
    while (of && of - digits > name && strchr("0123456789", of[-digits - 1]))
        digits++;
    const long count = digits ? strtol(of + 4, NULL, 10) : 0;
    const long first = digits && strtol(of - digits, NULL, 10) == 0 ? 0 : 1;
    for (long number = first; number < first + count; number++) {
        clqi_text sibling = {0};
        clqi_text_append(&sibling, "%.*s%0*ld%s", (int)(of - digits - name), name, digits, number, of);
        if (!is_listed(listing, sibling.chars))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s/%s: this shard is missing", folder->path, sibling.chars);
    }
    return CLQ_OK;
}

static clq_status explain_no_weights(const clqi_model_folder *folder, const clqi_listing *listing, clq_error *error)
{
    static const char *const pickles[] = {".bin", ".pt", ".pth", ".ckpt"};
    if (is_listed(listing, "codes.bin"))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: it holds the headerless files of 'cast --raw', which only 'cast --check' reads together",
                         folder->path);
    if (first_with(listing, ".gguf"))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it holds no .safetensors file; to read %s, name that file itself",
                         folder->path, first_with(listing, ".gguf"));
    for (size_t i = 0; i < sizeof pickles / sizeof *pickles; i++) {
        if (first_with(listing, pickles[i]))
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "%s: its weights (%s) are a pickle, and clquant reads only safetensors. To convert them, "
                             "load the model in transformers and call model.save_pretrained(FOLDER)",
                             folder->path, first_with(listing, pickles[i]));
    }
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it holds no .safetensors file", folder->path);
}

/* transformers takes model.safetensors before an index. But an index that names that file only adds to it. */
static bool is_index_passed_over(const clqi_model_folder *folder)
{
    json_t *index = NULL;
    (void)load_json(folder, "model" INDEX_SUFFIX, &index, NULL);
    json_t *map = json_object_get(index, "weight_map");
    bool names_usual = false;
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        names_usual |= name && strcmp(name, USUAL_NAME) == 0;
    }
    json_decref(index);
    return !names_usual;
}

static clq_status find_shards(clqi_model_folder *folder, const clqi_listing *listing, clq_error *error)
{
    const bool has_usual = is_listed(listing, USUAL_NAME), has_index = is_listed(listing, "model" INDEX_SUFFIX);
    size_t files = 0;
    for (size_t i = 0; i < listing->count; i++)
        files += is_visible_with(listing->names[i], ".safetensors");
    /* Saving a sharded model again as one file can leave its index behind, with or without the shards. */
    folder->passes_over_shards = has_index && has_usual && files > 1 && is_index_passed_over(folder);
    if (has_index && !(has_usual && files == 1) && !folder->passes_over_shards)
        return follow_index(folder, "model" INDEX_SUFFIX, error);
    if (!has_usual && first_with(listing, INDEX_SUFFIX))
        return follow_index(folder, first_with(listing, INDEX_SUFFIX), error);
    CLQI_TRY(make_room(folder, listing->count, error));
    if (has_usual)
        return add_named_shard(folder, USUAL_NAME, error);
    for (size_t i = 0; i < listing->count; i++) {
        if (is_visible_with(listing->names[i], ".safetensors"))
            CLQI_TRY(add_named_shard(folder, listing->names[i], error));
    }
    const char *first = first_with(listing, ".safetensors");
    return first ? check_numbering(folder, listing, first, error) : explain_no_weights(folder, listing, error);
}

static bool repeats_a_tensor(const clqi_model_folder *folder, const clqi_shard *last)
{
    for (const clqi_shard *shard = folder->shards; shard < last; shard++) {
        for (size_t i = 0; i < last->table.count; i++) {
            if (clqi_tensor_table_find(&shard->table, last->table.tensors[i].name))
                return true;
        }
    }
    return false;
}

/* Some models keep their draft head in a file such as mtp.safetensors, which the index does not name. */
static clq_status add_draft_file(clqi_model_folder *folder, const char *name, clq_error *error)
{
    if (!is_visible_with(name, ".safetensors") || (!strcasestr(name, "mtp") && !strcasestr(name, "nextn")))
        return CLQ_OK;
    for (size_t i = 0; i < folder->shard_count; i++) {
        if (strcmp(folder->shards[i].name, name) == 0)
            return CLQ_OK;
    }
    clqi_shard *shards = realloc(folder->shards, (folder->shard_count + 1) * sizeof *shards);
    if (!shards)
        return CLQI_OUT_OF_MEMORY(error);
    folder->shards = shards;
    clqi_shard *added = &shards[folder->shard_count];
    *added = (clqi_shard){.holds_draft = true};
    CLQI_TRY(add_named_shard(folder, name, error));
    if (repeats_a_tensor(folder, added)) {
        free(added->path);
        clqi_tensor_table_free(&added->table);
        folder->shard_count--;
    }
    return CLQ_OK;
}

static clq_status open_folder(clqi_model_folder *folder, clq_error *error)
{
    clqi_listing listing = {0};
    CLQI_TRY(clqi_folder_list(folder->path, &listing, error));
    clq_status status = find_shards(folder, &listing, error);
    for (size_t i = 0; i < listing.count && status == CLQ_OK; i++)
        status = add_draft_file(folder, listing.names[i], error);
    if (status == CLQ_OK && is_listed(&listing, "config.json"))
        status = load_json(folder, "config.json", &folder->config, error);
    clqi_listing_free(&listing);
    return status;
}

/* A config.json beside any other file than model.safetensors may well be another model's. */
static clq_status open_file(const char *path, clqi_model_folder *folder, clq_error *error)
{
    const char *name = clqi_path_name(path);
    if (clqi_path_has_suffix(name, ".json"))
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "%s: a JSON file holds no weights; give the model's folder instead: %.*s", path,
                         name == path ? 1 : (int)(name - path), name == path ? "." : path);
    CLQI_TRY(make_room(folder, 1, error));
    CLQI_TRY(add_shard(folder, strdup(path), strlen(name), error));
    if (!clqi_path_has_suffix(name, ".safetensors"))
        folder->shards[0].name = USUAL_NAME; /* a blob of the hub cache, for one */
    if (strcmp(name, USUAL_NAME) != 0)
        return CLQ_OK;
    folder->path = name == path ? strdup(".") : strndup(path, (size_t)(name - path));
    char *config = folder->path ? clqi_path_join(folder->path, "config.json") : NULL;
    if (!config)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = CLQ_OK;
    if (clqi_path_is_file(config)) {
        status = clqi_json_load(config, &folder->config, error);
    } else {
        free(folder->path);
        folder->path = NULL;
    }
    free(config);
    return status;
}

clq_status clqi_model_folder_open(const char *model, clqi_model_folder *folder, clq_error *error)
{
    *folder = (clqi_model_folder){0};
    if (clqi_path_is_file(model))
        return open_file(model, folder, error);
    if (clqi_path_is_folder(model)) {
        folder->path = strdup(model);
        return folder->path ? open_folder(folder, error) : CLQI_OUT_OF_MEMORY(error);
    }
    CLQI_TRY(clqi_hub_cache_find(model, &folder->path, error));
    const clq_status status = open_folder(folder, error);
    if (status == CLQ_BAD_INPUT || status == CLQ_IO_ERROR)
        clqi_error_prefix(error, "the cached model is incomplete (to fetch the rest, run: %s)",
                          clqi_hub_download_command(model).chars);
    return status;
}

void clqi_model_folder_close(clqi_model_folder *folder)
{
    for (size_t i = 0; i < folder->shard_count; i++) {
        free(folder->shards[i].path);
        clqi_tensor_table_free(&folder->shards[i].table);
    }
    free(folder->shards);
    free(folder->path);
    free(folder->index_name);
    json_decref(folder->index);
    json_decref(folder->config);
    *folder = (clqi_model_folder){0};
}

clq_status clqi_shard_open(const clqi_shard *shard, clqi_file *file, clq_error *error)
{
    CLQI_TRY(clqi_file_open(shard->path, file, error));
    if (file->size == shard->size && file->modified_ns == shard->modified_ns)
        return CLQ_OK;
    clqi_file_close(file);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it changed while it was being read", shard->path);
}
