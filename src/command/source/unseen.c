#include "command/source/unseen.h"

#include "command/util/interner.h"
#include "command/util/map.h"
#include "command/util/memory.h"
#include "common/protocol/starts.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int unseen_begin(const struct tree *tree, const char *program)
{
    struct start_path folder;
    starts_folder(&folder, tree->folder, tree->secret);
    if (mkdir(folder.text, ACCESSPERMS) != 0)
        return -errno;
    if (!starts_is_loader(program))
        starts_add(tree->folder, tree->secret,
                   &(struct start_note){START_EXPECTED, program, program, 0});
    return 0;
}

static uint64_t key_of(const struct dirent *note)
{
    return strtoull(note->d_name + 1, NULL, 16);
}

bool unseen_end(const struct tree *tree, unseen_callback *callback, void *argument)
{
    struct start_path folder;
    starts_folder(&folder, tree->folder, tree->secret);
    struct dirent **notes;
    int count = scandir(folder.text, &notes, NULL, alphasort);
    if (count < 0)
        return false;
    AUTO(map_free) struct map seen = {0};
    for (int i = 0; i < count; i++)
        if (notes[i]->d_name[0] == START_SEEN)
            ++*map_slot(&seen, key_of(notes[i]));
    AUTO(map_free) struct map expected = {0};
    AUTO(interner_free) struct interner reported = {0};
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *note = notes[i];
        AUTO_FREE char *path = memory_format("%s/%s", folder.text, note->d_name);
        unlink(path);
        const char *id = strchr(note->d_name, '.');
        const char *name = id != NULL ? strchr(id + 1, '.') : NULL;
        if (note->d_name[0] != START_EXPECTED || name == NULL)
            continue;
        if (++*map_slot(&expected, key_of(note)) > map_find(&seen, key_of(note)) &&
            !interner_has(&reported, name + 1))
            callback(argument, interner_string(&reported, name + 1));
    }
    free(notes);
    rmdir(folder.text);
    return true;
}
