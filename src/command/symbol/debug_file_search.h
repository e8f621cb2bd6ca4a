/* Finds a module's debug file by build id, for `symbolize`. */
#pragma once

#include "command/symbol/elf_file.h"

/* Parses a build id in hexadecimal. */
bool debug_file_search_parse_id(const char *text, struct identity *identity);

/* Looks through a folder and all below it, or at one file. Returns the best file's path, or NULL.
 * `*mismatch` gets a file that is named like `module` but is of another build. The caller frees
 * both. */
char *debug_file_search_folder(const char *folder, const struct identity *identity,
                               const char *module, char **mismatch);

/* Looks under DEBUG_ROOT, and at the module itself. Returns a path to free, or NULL. */
char *debug_file_search_system(const struct identity *identity, const char *module);

/* Asks the servers in DEBUGINFOD_URLS. Returns the path of the download, or NULL; `*error` then has
 * the cause, unless they just lack the file. */
char *debug_file_search_servers(const struct identity *identity, const char **error);
