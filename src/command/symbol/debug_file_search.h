/* Finds a module's debug file by build id, for naming a profile's frames later. */
#pragma once

#include "command/symbol/elf_file.h"

/* Reads a build id in hexadecimal. */
bool search_identity(const char *text, struct identity *identity);

/* Looks through a folder and all below it, or at one file. Returns the best file's path, or NULL.
 * `*mismatch` gets a file that is named like `module` but is of another build. The caller frees
 * both. */
char *search_folder(const char *folder, const struct identity *identity, const char *module,
                    char **mismatch);

/* Looks at the module itself, and where the system keeps debug files. */
char *search_system(const struct identity *identity, const char *module);

/* Asks the servers in DEBUGINFOD_URLS. Returns the path of the download, or NULL and why. */
char *search_servers(const struct identity *identity, const char **fault);
