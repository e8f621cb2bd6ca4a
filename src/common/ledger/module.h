/* The ledger's records of loaded code. Part of the format: see format.h. */
#pragma once

#include "common/base/compiler.h"

enum { LEDGER_BUILD_ID_SIZE = 40 };

enum module_kind {
    MODULE_PROGRAM = 1,
    MODULE_LIBRARY,
    MODULE_ANONYMOUS, /* generated code, in the 4 GiB from `bias` */
    MODULE_REPORTED,  /* one generated function, whose name is in `path` */
};

/* A file that is loaded again is the same module, and keeps its first addresses. */
struct ledger_module {
    _Atomic uint32_t kind; /* written last */
    uint32_t path;         /* a text */
    uint64_t bias;         /* what the loader added to the file's addresses */
    uint64_t code_start;   /* before the bias */
    uint64_t code_end;
    uint64_t code_offset; /* in the file */
    uint64_t stamp;       /* identifies a file that has no build id: see module_file.h */
    uint64_t build_id_size;
    unsigned char build_id[LEDGER_BUILD_ID_SIZE];
};
