/* The OpenCL loader passes over a driver that it cannot load, and says nothing. This finds out why. */
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"
#include "runtime/signals.h"

static void try_driver(const char *icd_path, clqi_text *failures)
{
    char library[512] = "";
    FILE *file = fopen(icd_path, "re");
    const bool is_read = file && fgets(library, sizeof library, file);
    if (file)
        fclose(file);
    library[strcspn(library, "\n")] = '\0';
    const char *cause = "that file is empty or cannot be read";
    if (is_read && library[0]) {
        /* It is never closed, because drivers leave threads running. */
        void *driver = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
        if (driver && dlsym(driver, "clGetExtensionFunctionAddress"))
            return;
        cause = dlerror();
    }
    clqi_text line = {0};
    clqi_text_append(&line, "The OpenCL driver that %s names does not load: %s", icd_path, cause);
    clq_make_printable(line.chars);
    clqi_text_append(failures, "%s\n", line.chars);
}

void clqi_find_broken_drivers(clqi_text *failures)
{
    const char *chosen = secure_getenv("OCL_ICD_VENDORS");
    const char *place = chosen && *chosen ? chosen : "/etc/OpenCL/vendors";
    const char *suffix = strrchr(place, '.');
    clqi_text pattern = {0};
    clqi_text_append(&pattern, "%s%s", place, suffix && strcmp(suffix, ".icd") == 0 ? "" : "/*.icd");
    glob_t files = {0};
    clqi_signals signals;
    clqi_signals_save(&signals);
    const bool has_files = glob(pattern.chars, 0, NULL, &files) == 0;
    for (size_t i = 0; has_files && i < files.gl_pathc; i++)
        try_driver(files.gl_pathv[i], failures);
    clqi_signals_restore(&signals);
    globfree(&files);
}
