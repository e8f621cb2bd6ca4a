#include "command/symbol/demangle.h"

#include "command/util/memory.h"

#include <libiberty/demangle.h>
#include <string.h>

char *demangle(const char *symbol)
{
    static const char *const suffixes[] = {
        "@",          ".cold",  ".part.",      ".isra.",   ".constprop.",
        ".lto_priv.", ".llvm.", ".localalias", ".__uniq.",
    };
    char *plain = memory_copy_string(symbol);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(plain, suffixes[i]);
        /* Rust's older mangling writes :: as two dots, so `a..cold` is a path. */
        if (suffix != NULL && suffix != plain && suffix[-1] != '.')
            *suffix = '\0';
    }
    /* Rust first, as its older mangling is also valid C++. */
    char *name = rust_demangle(plain, DMGL_NO_OPTS);
    if (name == NULL)
        name = cplus_demangle_v3(plain, DMGL_ANSI);
    if (name == NULL)
        return plain;
    free(plain);
    return name;
}
