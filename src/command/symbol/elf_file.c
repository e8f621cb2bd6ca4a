#include "command/symbol/elf_file.h"

#include "command/util/file.h"
#include "command/util/memory.h"
#include "common/base/text.h"

#include <elfutils/libdwelf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

struct identity identity_of_module(const struct ledger_module *module)
{
    struct identity identity = {
        module->stamp, MIN(module->build_id_size, sizeof module->build_id), {0}};
    memcpy(identity.build_id, module->build_id, identity.build_id_size);
    return identity;
}

const char *identity_build_id_text(const struct identity *identity, char text[BUILD_ID_TEXT_SIZE])
{
    text[0] = '\0';
    for (size_t i = 0; i < identity->build_id_size; i++)
        snprintf(text + 2 * i, 3, "%02x", identity->build_id[i]);
    return text;
}

char *identity_debug_path(const struct identity *identity, const char *root)
{
    char id[BUILD_ID_TEXT_SIZE];
    identity_build_id_text(identity, id);
    return memory_format("%s/.build-id/%.2s/%s.debug", root, id, id + 2);
}

static void set_version(void)
{
    elf_version(EV_CURRENT);
}

static void start_libelf(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_version);
}

/* Under a low limit, the last descriptors are for ledgers and profiles. The mapping is enough, but
 * for noticing that the file has been rewritten. */
static bool keep_open(struct elf_file *file)
{
    if (file->elf != NULL && file->fd >= sysconf(_SC_OPEN_MAX) / 2 &&
        elf_cntl(file->elf, ELF_C_FDREAD) == 0) {
        close(file->fd);
        file->fd = -1;
    }
    return file->elf != NULL;
}

static bool open_any(struct elf_file *file, const char *path)
{
    start_libelf();
    int fd = file_open_regular(path);
    if (fd < 0)
        return false;
    *file = (struct elf_file){.fd = fd};
    if (fstat(fd, &file->status) == 0)
        file->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (file->elf == NULL)
        close(fd);
    else if (elf_kind(file->elf) != ELF_K_ELF)
        elf_file_close(file);
    return file->elf != NULL;
}

static bool matches(const struct elf_file *file, const struct identity *identity)
{
    if (identity->build_id_size > 0) {
        const void *id;
        return dwelf_elf_gnu_build_id(file->elf, &id) == (ssize_t)identity->build_id_size &&
               memcmp(id, identity->build_id, identity->build_id_size) == 0;
    }
    char start[MODULE_STAMPED_BYTES];
    return pread(file->fd, start, sizeof start, 0) == sizeof start &&
           module_stamp(start, &file->status) == identity->stamp;
}

bool elf_file_open(struct elf_file *file, const char *path, const struct identity *identity)
{
    if (open_any(file, path) && !matches(file, identity))
        elf_file_close(file);
    return keep_open(file);
}

bool elf_file_identify(struct elf_file *file, const char *path, struct identity *identity)
{
    if (!open_any(file, path))
        return false;
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    char start[MODULE_STAMPED_BYTES];
    *identity = (struct identity){0};
    if (size > 0 && size <= LEDGER_BUILD_ID_SIZE)
        memcpy(identity->build_id, id, identity->build_id_size = (size_t)size);
    else if (pread(file->fd, start, sizeof start, 0) == sizeof start)
        identity->stamp = module_stamp(start, &file->status);
    return keep_open(file);
}

void elf_file_open_memory(struct elf_file *file, char *bytes, size_t size)
{
    start_libelf();
    *file = (struct elf_file){.elf = elf_memory(bytes, size), .fd = -1};
}

static bool has_checksum(const struct elf_file *file, GElf_Word checksum)
{
    size_t size;
    const char *bytes = elf_rawfile(file->elf, &size);
    return bytes != NULL && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

static bool open_by_link(struct elf_file *debug, const struct elf_file *binary, const char *path,
                         const struct identity *identity)
{
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    GElf_Word checksum;
    const char *name = binary->elf != NULL ? dwelf_elf_gnu_debuglink(binary->elf, &checksum) : NULL;
    char *real = name != NULL ? realpath(path, NULL) : NULL;
    path = real != NULL ? real : path;
    for (size_t i = 0; name != NULL && i < COUNT_OF(places) && debug->elf == NULL; i++) {
        char *candidate =
            memory_format("%s%.*s%s%s", places[i][0], (int)(text_base_name(path) - path), path,
                          places[i][1], name);
        if (strcmp(candidate, path) != 0 && open_any(debug, candidate) &&
            !(identity->build_id_size > 0 ? matches(debug, identity)
                                          : has_checksum(debug, checksum)))
            elf_file_close(debug);
        free(candidate);
    }
    free(real);
    return keep_open(debug);
}

bool elf_file_open_debug(struct elf_file *debug, const struct elf_file *binary, const char *path,
                         const struct identity *identity)
{
    if (identity->build_id_size > 1) {
        char *candidate = identity_debug_path(identity, DEBUG_ROOT);
        elf_file_open(debug, candidate, identity);
        free(candidate);
    }
    return debug->elf != NULL || open_by_link(debug, binary, path, identity);
}

bool elf_file_has_changed(const struct elf_file *file)
{
    struct stat now;
    return file->elf != NULL && file->fd >= 0 &&
           (fstat(file->fd, &now) != 0 || now.st_size != file->status.st_size ||
            memcmp(&now.st_mtim, &file->status.st_mtim, sizeof now.st_mtim) != 0);
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
    size_t names;
    if (file->elf == NULL || elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section)) != NULL;) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) == NULL || header.sh_type == SHT_NOBITS)
            continue;
        const char *found = elf_strptr(file->elf, names, header.sh_name);
        if (found != NULL && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

void elf_file_close(struct elf_file *file)
{
    if (file->elf != NULL) {
        elf_end(file->elf);
        if (file->fd >= 0)
            close(file->fd);
    }
    *file = (struct elf_file){0};
}
