/* A job's recipe: the one that it follows, and the one that it saves. */
#ifndef CLQI_JOBS_CHECKPOINT_RECIPES_H
#define CLQI_JOBS_CHECKPOINT_RECIPES_H

#include "containers/gguf/types.h"
#include "jobs/checkpoint/job.h"

#define CLQI_KEPT_BY_RECIPE "by the recipe"

/* Loads the recipe that the options name, unless the job has one. A recipe replaces the options that choose formats. */
clq_status clqi_take_recipe(clqi_checkpoint_job *job, clq_error *error);

/* Whether the job has a recipe for a GGUF output. */
bool clqi_has_gguf_recipe(const clqi_checkpoint_job *job);

/* Fails if the job has a recipe for another container than it writes. */
clq_status clqi_check_recipe_container(const clqi_checkpoint_job *job, clq_error *error);

/* Fails unless the recipe has every matrix of the job's model, and no other tensor. It also warns of options that
 * the recipe was made with, and the job lacks. */
clq_status clqi_check_recipe_fits(const clqi_checkpoint_job *job, clq_error *error);

/* Replaces the wishes for the tensors that the recipe names. */
clq_status clqi_read_recipe_wishes(const clqi_checkpoint_job *job, clqi_gguf_wish *wishes, clq_error *error);

/* The recipe that gives the job's only output. Call clqi_recipe_free() even if this fails. */
clq_status clqi_recipe_of_plan(const clqi_checkpoint_job *job, clqi_recipe *recipe, clq_error *error);

/* Puts the tensor under the name and the shape that it has in the job's container. */
clq_status clqi_recipe_put_tensor(const clqi_checkpoint_job *job, size_t tensor, const clqi_recipe_entry *entry,
                                  clqi_recipe *recipe, clq_error *error);

/* Names the whole output after the scheme that most of its weights have. */
clq_status clqi_recipe_take_commonest_scheme(const clqi_checkpoint_job *job, clqi_recipe *recipe, clq_error *error);

/* Does nothing unless the options ask for it. Without `writes`, it only finds out whether it could. */
clq_status clqi_save_recipe(const clqi_checkpoint_job *job, bool writes, clq_error *error);

#endif
