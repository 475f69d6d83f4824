/* Where clquant keeps what it learns about a machine. */
#ifndef CLQI_BASE_CACHE_FOLDER_H
#define CLQI_BASE_CACHE_FOLDER_H

#include <stdlib.h>

#include "base/text.h"

/* Gives the folder that `variable` names, or else clquant/NAME in the user's cache. It is empty if there is none. */
static inline clqi_text clqi_cache_folder(const char *variable, const char *name)
{
    const char *own = secure_getenv(variable);
    const char *cache = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    clqi_text path = {0};
    if (own)
        clqi_text_append(&path, "%s", own);
    else if (cache && *cache)
        clqi_text_append(&path, "%s/clquant/%s", cache, name);
    else if (home && *home)
        clqi_text_append(&path, "%s/.cache/clquant/%s", home, name);
    return path;
}

#endif
