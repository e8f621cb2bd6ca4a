#include "command/proc/cgroup.h"

#include "command/proc/process.h"
#include "command/util/file.h"
#include "common/base/text.h"
#include "common/base/values.h"

#include <string.h>

/* Version 1 shows no limit as a number near 2^63. */
#define NO_LIMIT ((uint64_t)1 << 62)

enum { FILE_SIZE = 8192, MOUNT_FIELDS = 5, ROOT_FIELD = 3, POINT_FIELD = 4 };

static bool lists_memory(const char *list)
{
    AUTO_FREE char *enclosed = memory_format(",%.*s,", (int)strcspn(list, ":\n"), list);
    return strstr(enclosed, ",memory,") != NULL;
}

/* Each line is ID:CONTROLLERS:PATH, and that of version 2 lists no controllers. Where both versions
 * are mounted, a line of version 1 that lists `memory` wins. */
static char *find_path(FILE *memberships, bool *is_v1)
{
    char *path = NULL;
    AUTO_FREE char *line = NULL;
    *is_v1 = false;
    for (size_t room = 0; !*is_v1 && getline(&line, &room, memberships) > 0;) {
        const char *controllers = strchr(line, ':');
        const char *rest = controllers != NULL ? strchr(++controllers, ':') : NULL;
        if (rest == NULL)
            continue;
        *is_v1 = lists_memory(controllers);
        if (*is_v1 || rest == controllers) {
            free(path);
            path = memory_format("%.*s", (int)strcspn(rest + 1, "\n"), rest + 1);
        }
    }
    return path;
}

/* mountinfo writes a space as \040, and the backslash in a systemd unit's name as \134. */
static void unescape(char *field)
{
    char *to = field;
    for (; *field != '\0'; field++) {
        bool octal = field[0] == '\\' && strspn(field + 1, "01234567") >= 3;
        *to++ = (char)(octal ? (field[1] - '0') << 6 | (field[2] - '0') << 3 | (field[3] - '0')
                             : *field);
        field += octal ? 3 : 0;
    }
    *to = '\0';
}

static bool try_mount(struct cgroup *cgroup, char *line, const char *path, bool is_v1)
{
    const char *kind = strstr(line, is_v1 ? " - cgroup " : " - cgroup2 ");
    if (kind == NULL || (is_v1 && !lists_memory(strrchr(line, ' ') + 1)))
        return false;
    char *fields[MOUNT_FIELDS];
    for (size_t i = 0; i < MOUNT_FIELDS; i++) {
        if ((fields[i] = strsep(&line, " ")) == NULL)
            return false;
        unescape(fields[i]);
    }
    const char *root = strcmp(fields[ROOT_FIELD], "/") == 0 ? "" : fields[ROOT_FIELD];
    if (!text_starts_with(path, root))
        return false;
    path += strlen(root);
    if ((*path != '\0' && *path != '/') || text_starts_with(path, "/.."))
        return false;
    cgroup->folder = memory_format("%s%s", fields[POINT_FIELD], strcmp(path, "/") == 0 ? "" : path);
    cgroup->top = strlen(fields[POINT_FIELD]);
    return true;
}

bool cgroup_locate(struct cgroup *cgroup, FILE *memberships, FILE *mounts)
{
    bool is_v1;
    AUTO_FREE char *path = find_path(memberships, &is_v1);
    AUTO_FREE char *line = NULL;
    bool found = false;
    for (size_t room = 0; path != NULL && !found && getline(&line, &room, mounts) > 0;)
        found = try_mount(cgroup, line, path, is_v1);
    return found;
}

bool cgroup_of_process(struct cgroup *cgroup, pid_t pid)
{
    AUTO_FCLOSE FILE *memberships = process_open(pid, "cgroup");
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mountinfo", "re");
    return memberships != NULL && mounts != NULL && cgroup_locate(cgroup, memberships, mounts);
}

struct cgroup_level {
    const char *folder;
    size_t length;
    char text[FILE_SIZE]; /* the file read last, after a newline so that each key follows one */
};

static bool read_file(struct cgroup_level *level, const char *name)
{
    AUTO_FREE char *path = memory_format("%.*s/%s", (int)level->length, level->folder, name);
    AUTO_CLOSE int fd = file_open_regular(path);
    ssize_t size = fd >= 0 ? read(fd, level->text + 1, sizeof level->text - 2) : 0;
    level->text[0] = '\n';
    level->text[1 + MAX(size, 0)] = '\0';
    return size > 0;
}

static bool read_number(struct cgroup_level *level, const char *name, uint64_t *number)
{
    if (!read_file(level, name))
        return false;
    char *end;
    *number = strtoull(level->text, &end, 10);
    if (end == level->text)
        *number = NO_LIMIT;
    return end != level->text ||
           values_choice(level->text, (const char *const[]){"max", NULL}, &(uint64_t){0});
}

/* Version 1 adds up a cgroup's children only under the name with `total_`. */
static uint64_t statistic(const struct cgroup_level *level, const char *name)
{
    char key[64];
    snprintf(key, sizeof key, "\ntotal_%s ", name);
    const char *found = strstr(level->text, key);
    if (found == NULL) {
        snprintf(key, sizeof key, "\n%s ", name);
        found = strstr(level->text, key);
    }
    return found != NULL ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* A second limit, or 0. Version 2 throttles a cgroup at memory.high, so that it may never reach
 * memory.max. Version 1 shows the least limit of all ancestors, even of those out of sight. */
static uint64_t other_limit(struct cgroup_level *level, bool is_v2)
{
    uint64_t high;
    if (is_v2)
        return read_number(level, "memory.high", &high) ? high : 0;
    return read_file(level, "memory.stat") ? statistic(level, "hierarchical_memory_limit") : 0;
}

static bool read_level(struct cgroup_level *level, struct cgroup_use *use)
{
    bool is_v2 = read_number(level, "memory.max", &use->limit);
    if (!is_v2 && !read_number(level, "memory.limit_in_bytes", &use->limit))
        return false;
    uint64_t other = other_limit(level, is_v2);
    if (other != 0)
        use->limit = MIN(use->limit, other);
    if (use->limit >= NO_LIMIT) {
        *use = (struct cgroup_use){0};
        return true;
    }
    const char *usage = is_v2 ? "memory.current" : "memory.usage_in_bytes";
    if (!read_number(level, usage, &use->used))
        return false;
    /* The kernel drops these before it kills. They leave out shared memory, such as a ledger. */
    read_file(level, "memory.stat");
    uint64_t cache = statistic(level, "active_file") + statistic(level, "inactive_file") +
                     statistic(level, "slab_reclaimable");
    /* Cache that was dropped between the two reads would count as in use, so read the use again. */
    uint64_t later;
    if (read_number(level, usage, &later))
        use->used = MIN(use->used, later);
    use->used -= MIN(use->used, cache);
    return true;
}

bool cgroup_read(const struct cgroup *cgroup, struct cgroup_use *use)
{
    *use = (struct cgroup_use){0};
    bool any = false;
    struct cgroup_level level = {.folder = cgroup->folder};
    for (level.length = strlen(cgroup->folder); level.length >= MAX(cgroup->top, (size_t)1);
         level.length--) {
        struct cgroup_use its;
        if (strchr("/", cgroup->folder[level.length]) == NULL || !read_level(&level, &its))
            continue;
        any = true;
        if (its.limit != 0 &&
            (__uint128_t)its.used * use->limit >= (__uint128_t)use->used * its.limit)
            *use = its;
    }
    return any;
}
