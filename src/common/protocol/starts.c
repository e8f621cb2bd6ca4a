#include "common/protocol/starts.h"

#include "common/base/hash.h"
#include "common/base/os.h"
#include "common/base/text.h"
#include "common/protocol/tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_NAME_LENGTH = 200 };

static void make_path(struct start_path *path, const char *profiles, uint64_t secret,
                      const struct start_note *note)
{
    struct text text = TEXT_IN(path->text);
    TEXT_JOIN(&text, profiles, "/.heapledger-starts-", TEXT_HEX(tree_id(secret)));
    if (note != NULL) {
        const char *file = text_base_name(note->file);
        const char *name = text_base_name(note->name);
        const char kind[] = {'/', (char)note->kind, '\0'};
        TEXT_JOIN(&text, kind, TEXT_HEX(hash_bytes(file, strlen(file))), ".", TEXT_HEX(note->id),
                  ".");
        text_add_bytes(&text, name, MIN(strlen(name), (size_t)MAX_NAME_LENGTH));
    }
    if (text.cut)
        path->text[0] = '\0';
}

void starts_folder(struct start_path *path, const char *profiles, uint64_t secret)
{
    make_path(path, profiles, secret, NULL);
}

bool starts_are_noted(const char *profiles, uint64_t secret)
{
    struct start_path path;
    make_path(&path, profiles, secret, NULL);
    return OS_CALL(faccessat, AT_FDCWD, path.text, F_OK) == 0;
}

void starts_add(const char *profiles, uint64_t secret, const struct start_note *note)
{
    struct start_path path;
    make_path(&path, profiles, secret, note);
    OS_CALL(mknodat, AT_FDCWD, path.text, S_IFREG | S_IRUSR, 0);
}

void starts_remove(const char *profiles, uint64_t secret, const struct start_note *note)
{
    struct start_path path;
    make_path(&path, profiles, secret, note);
    OS_CALL(unlinkat, AT_FDCWD, path.text, 0);
}

bool starts_is_loader(const char *file)
{
    const char *name = text_base_name(file);
    return text_starts_with(name, "ld-linux") || strcmp(name, "ld.so") == 0;
}
