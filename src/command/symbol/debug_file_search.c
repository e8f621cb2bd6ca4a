#include "command/symbol/debug_file_search.h"

#include "command/util/file.h"
#include "command/util/shared_library.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

bool debug_file_search_parse_id(const char *text, struct identity *identity)
{
    size_t length = strlen(text);
    *identity = (struct identity){.build_id_size = length / 2};
    if (length == 0 || length % 2 != 0 || length / 2 > sizeof identity->build_id ||
        strspn(text, "0123456789abcdefABCDEF") != length)
        return false;
    for (size_t i = 0; i < length / 2; i++)
        sscanf(text + 2 * i, "%2hhx", &identity->build_id[i]);
    return true;
}

enum debug_level { DEBUG_NO_MATCH, DEBUG_STRIPPED, DEBUG_SYMBOLS, DEBUG_LINES };

static enum debug_level debug_level_of(const char *path, const struct identity *identity)
{
    AUTO(elf_file_close) struct elf_file file = {0};
    if (!elf_file_open(&file, path, identity))
        return DEBUG_NO_MATCH;
    /* A file that dwz has made may hold only strings. */
    if (elf_file_section(&file, ".debug_info") || elf_file_section(&file, ".debug_str"))
        return DEBUG_LINES;
    return elf_file_section(&file, ".symtab") ? DEBUG_SYMBOLS : DEBUG_STRIPPED;
}

static bool is_named_like(const char *path, const char *module, const char *by_build_id)
{
    const char *name = text_base_name(path);
    const char *rest = name + strlen(module);
    return strstr(path, by_build_id) != NULL ||
           (text_starts_with(name, module) &&
            (*rest == '\0' || strcmp(rest, ".debug") == 0 || strcmp(rest, ".dbg") == 0));
}

static void replace(char **kept, const char *path)
{
    free(*kept);
    *kept = memory_copy_string(path);
}

char *debug_file_search_folder(const char *folder, const struct identity *identity,
                               const char *module, char **mismatch)
{
    char id[BUILD_ID_TEXT_SIZE];
    identity_build_id_text(identity, id);
    AUTO_FREE char *by_build_id = memory_format("/%.2s/%s.debug", id, id + 2);
    AUTO_FREE char *best = identity_debug_path(identity, folder);
    enum debug_level best_level = debug_level_of(best, identity);
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (FTSENT *entry;
         walk != NULL && best_level < DEBUG_LINES && (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL)
            continue;
        enum debug_level level = debug_level_of(entry->fts_path, identity);
        if (level > best_level)
            replace(&best, entry->fts_path);
        if (level == DEBUG_NO_MATCH &&
            is_named_like(entry->fts_path, text_base_name(module), by_build_id))
            replace(mismatch, entry->fts_path);
        best_level = MAX(best_level, level);
    }
    if (walk != NULL)
        fts_close(walk);
    return best_level >= DEBUG_SYMBOLS ? memory_copy_string(best) : NULL;
}

char *debug_file_search_system(const struct identity *identity, const char *module)
{
    char *path = identity_debug_path(identity, DEBUG_ROOT);
    if (debug_level_of(path, identity) == DEBUG_LINES)
        return path;
    free(path);
    return debug_level_of(module, identity) == DEBUG_LINES ? memory_copy_string(module) : NULL;
}

char *debug_file_search_servers(const struct identity *identity, const char **error)
{
    static const char *const names[] = {"debuginfod_begin", "debuginfod_end",
                                        "debuginfod_find_debuginfo", NULL};
    struct {
        void *(*begin)(void);
        void (*end)(void *);
        int (*find)(void *, const unsigned char *, int, char **);
    } library;
    if (shared_library_load("libdebuginfod.so.1", names, &library) != NULL) {
        *error = "libdebuginfod.so.1 is missing (Debian package libdebuginfod1)";
        return NULL;
    }
    void *client = library.begin();
    char *path = NULL;
    AUTO_CLOSE int fd = client != NULL ? library.find(client, identity->build_id,
                                                      (int)identity->build_id_size, &path)
                                       : -ENOMEM;
    library.end(client);
    *error = fd < 0 && fd != -ENOENT ? os_error_text(fd) : NULL;
    return fd >= 0 ? path : NULL;
}
