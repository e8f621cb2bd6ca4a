/* Finds the pointers that a host has left with the kernel, which hands them back with an event: the
 * data of its epoll entries. */
#include "command/scan/root_search.h"

#include "command/util/file.h"

#include <dirent.h>
#include <string.h>

#define EPOLL_LINK "anon_inode:[eventpoll]"
#define DATA_FIELD " data:"

static void add_entries(struct root_search *search, const char *thread, const char *descriptor)
{
    AUTO_FREE char *path = memory_format("%s/fdinfo/%s", thread, descriptor);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    for (char line[256]; file != NULL && fgets(line, sizeof line, file) != NULL;) {
        const char *field = strstr(line, DATA_FIELD);
        uint64_t data = field != NULL ? strtoull(field + strlen(DATA_FIELD), NULL, 16) : 0;
        uint32_t block = graph_find_tagged(&search->graph, data);
        /* A forked process may share its epoll with the parent, whose later blocks have addresses
         * like its own. */
        bool is_doubtful = block != GRAPH_NONE && search->reader->view.header->forked &&
                           inherited_blocks_find(search, block) == NULL;
        graph_add_root(&search->graph, block, is_doubtful ? HOLDER_INHERITED : HOLDER_KERNEL);
    }
}

void kernel_roots_find(struct root_search *search)
{
    if (search->threads->count == 0)
        return;
    /* A main thread that has ended shows no descriptors. */
    AUTO_FREE char *thread = memory_format("/proc/%d", search->threads->at[0].id);
    AUTO_FREE char *folder = memory_format("%s/fd", thread);
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        char link[sizeof EPOLL_LINK + 1] = {0};
        if (readlinkat(dirfd(listing), entry->d_name, link, sizeof link - 1) > 0 &&
            strcmp(link, EPOLL_LINK) == 0)
            add_entries(search, thread, entry->d_name);
    }
    closedir(listing);
}
