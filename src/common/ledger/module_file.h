/* How both sides recognize the file behind a module. Never allocates. */
#pragma once

#include "common/ledger/format.h"

#include <elf.h>
#include <sys/stat.h>

/* Finds the build id among the notes of one segment. Returns its size, or 0. */
static inline size_t module_build_id(const void *notes, size_t size, size_t alignment,
                                     const unsigned char **id)
{
    const unsigned char *bytes = notes;
    alignment = alignment == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, bytes + at, sizeof note);
        size_t name = at + sizeof note;
        size_t content = ROUND_UP(name + note.n_namesz, alignment);
        if (content + note.n_descsz > size)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            *id = bytes + content;
            return note.n_descsz;
        }
        at = ROUND_UP(content + note.n_descsz, alignment);
    }
    return 0;
}

enum { MODULE_STAMPED_BYTES = 1024 };

/* Identifies a file that has no build id. A rebuild changes it. It covers the file's first bytes,
 * so a host cannot make the dumper use a file that the host could not read. */
static inline uint64_t module_stamp(const void *start, const struct stat *file)
{
    uint64_t hash = hash_step(hash_bytes(start, MODULE_STAMPED_BYTES), (uint64_t)file->st_size);
    return hash_step(hash_step(hash, (uint64_t)file->st_mtim.tv_sec),
                     (uint64_t)file->st_mtim.tv_nsec);
}
