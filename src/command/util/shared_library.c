#include "command/util/shared_library.h"

#include <dlfcn.h>
#include <string.h>

const char *shared_library_load(const char *file, const char *const *names, void *table)
{
    void *library = dlopen(file, RTLD_NOW);
    for (size_t i = 0; library != NULL && names[i] != NULL; i++) {
        void *function = dlsym(library, names[i]);
        if (function == NULL)
            return dlerror();
        memcpy((void **)table + i, &function, sizeof function);
    }
    return library == NULL ? dlerror() : NULL;
}
