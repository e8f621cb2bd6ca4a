/* An ELF file on disk, opened only if it is the one that was asked for. */
#pragma once

#include "common/ledger/module_file.h"

#include <gelf.h>
#include <sys/stat.h>

#define DEBUG_ROOT "/usr/lib/debug"

/* A build id, or else a stamp: see module_stamp. */
struct identity {
    uint64_t stamp;
    uint64_t build_id_size;
    unsigned char build_id[LEDGER_BUILD_ID_SIZE];
};

struct identity identity_of_module(const struct ledger_module *module);

enum { BUILD_ID_TEXT_SIZE = 2 * LEDGER_BUILD_ID_SIZE + 1 };
const char *identity_build_id_text(const struct identity *identity, char text[BUILD_ID_TEXT_SIZE]);

/* Where a folder of debug files keeps this build id's. The caller frees it. */
char *identity_debug_path(const struct identity *identity, const char *root);

/* Zeroed memory is a closed file. */
struct elf_file {
    Elf *elf;
    int fd;
    struct stat status;
};

bool elf_file_open(struct elf_file *file, const char *path, const struct identity *identity);

/* Opens whatever ELF file is there, and tells which it is. */
bool elf_file_identify(struct elf_file *file, const char *path, struct identity *identity);

/* The bytes must last as long as the file. */
void elf_file_open_memory(struct elf_file *file, char *bytes, size_t size);

/* Looks by build id, then by the debug link of `binary`, which may be closed. */
bool elf_file_open_debug(struct elf_file *debug, const struct elf_file *binary, const char *path,
                         const struct identity *identity);

/* A file that has been rewritten in place must not be read any more. */
bool elf_file_has_changed(const struct elf_file *file);

/* A section that has content, or NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);

void elf_file_close(struct elf_file *file);
