#include "command/cli/preloads.h"

#include "command/cli/flags.h"
#include "command/proc/process.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libheapledger.so"

static const struct {
    const char *name;
    const char *libraries[2]; /* newest first */
    const char *package;
} ALLOCATORS[] = {
    {"jemalloc", {"libjemalloc.so.2"}, "libjemalloc2"},
    {"tcmalloc", {"libtcmalloc_minimal.so.4"}, "libtcmalloc-minimal4"},
    {"mimalloc", {"libmimalloc.so.3", "libmimalloc.so.2"}, "libmimalloc-dev"},
};

static char *find_library(void)
{
    static const char *const places[] = {".", LIBDIR_FROM_BINDIR, "../lib"};
    char *self = realpath(PROCESS_OWN_PROGRAM, NULL);
    char *found = NULL;
    for (size_t i = 0; self != NULL && found == NULL && i < COUNT_OF(places); i++) {
        char *path =
            memory_format("%.*s%s/" LIBRARY, (int)(text_base_name(self) - self), self, places[i]);
        found = realpath(path, NULL);
        free(path);
    }
    if (found == NULL)
        exit(terminal_complain("cannot find " LIBRARY " near %s",
                               self != NULL ? self : "this command"));
    free(self);
    return found;
}

static const char *find_allocator(const char *name)
{
    size_t i = 0;
    while (i < COUNT_OF(ALLOCATORS) && strcasecmp(name, ALLOCATORS[i].name) != 0)
        i++;
    if (i == COUNT_OF(ALLOCATORS))
        flags_refuse_value("allocator", name, "jemalloc, tcmalloc or mimalloc");
    const char *const *libraries = ALLOCATORS[i].libraries;
    /* RTLD_NOLOAD searches without loading, and sets an error only if there is no such file. */
    for (size_t j = 0; j < COUNT_OF(ALLOCATORS[i].libraries) && libraries[j] != NULL; j++)
        if (dlopen(libraries[j], RTLD_LAZY | RTLD_NOLOAD) != NULL || dlerror() == NULL)
            return libraries[j];
    exit(terminal_complain("cannot find %s (Debian package %s)", ALLOCATORS[i].name,
                           ALLOCATORS[i].package));
}

static void prepend(const char *variable, const char *entry)
{
    const char *old = getenv(variable);
    char *value = old != NULL && old[0] != '\0' ? memory_format("%s:%s", entry, old)
                                                : memory_copy_string(entry);
    setenv(variable, value, 1);
    free(value);
}

void preloads_set(const char *allocator)
{
    if (allocator != NULL)
        prepend("LD_PRELOAD", find_allocator(allocator));
    char *library = find_library();
    if (strchr(library, ':') != NULL)
        exit(terminal_complain("cannot preload %s: the loader cannot take a path with a colon",
                               library));
    /* The loader splits LD_PRELOAD at spaces too, but not LD_LIBRARY_PATH. */
    if (strchr(library, ' ') == NULL) {
        prepend("LD_PRELOAD", library);
    } else {
        prepend("LD_PRELOAD", text_base_name(library));
        *strrchr(library, '/') = '\0';
        prepend("LD_LIBRARY_PATH", library);
    }
    free(library);
}
