#include "library/process/shared_fate.h"

#include "common/base/os.h"
#include "common/base/values.h"
#include "library/host/identity.h"
#include "library/host/process_stat.h"
#include "library/host/settings.h"
#include "library/libc/environment.h"

#include <fcntl.h>
#include <sys/stat.h>

#define INITIAL_PID_NAMESPACE 0xeffffffcU /* its inode, which is fixed */
#define CGROUP_MOUNT "/sys/fs/cgroup"

/* As in: an init, a script, `heapledger run`, the program. A process that is deeper than this runs
 * under a supervisor or a shell, which will outlive it. */
enum { MAX_WRAPPERS = 3 };

/* 0 for a parent outside the PID namespace, and -1 if it is unknown. */
static long parent_of(long pid)
{
    return pid == host_pid() ? OS_CALL(getppid) : process_stat_parent((uint32_t)pid);
}

/* The end of a PID namespace's first process kills all the others. A parent of 0 marks the main
 * process of a container that shares its pod's namespace. */
static bool may_end_container(long pid)
{
    for (unsigned wrappers = 0; pid > 1 && wrappers < MAX_WRAPPERS; wrappers++)
        pid = parent_of(pid);
    return pid == 0 || pid == 1;
}

static bool is_in_container(void)
{
    struct stat space;
    if (OS_CALL(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &space, 0) < 0)
        return host_pid() == 1;
    long root = (long)settings_tree()->root;
    return space.st_ino != INITIAL_PID_NAMESPACE &&
           (may_end_container(host_pid()) || (root != host_pid() && may_end_container(root)));
}

/* Every program of a desktop inherits the variable, so only the service's main process and a
 * program that it wraps count. */
static bool is_systemd_service(void)
{
    long root = (long)settings_tree()->root;
    const char *value = environment_value("SYSTEMD_EXEC_PID=");
    if (value == NULL) /* before systemd 248 */
        return environment_value("INVOCATION_ID=") != NULL && parent_of(root) == 1;
    uint64_t service;
    return values_count(value, &service) && (long)service > 0 &&
           ((long)service == root || (long)service == parent_of(root));
}

static bool kills_as_group(struct text *folder, size_t length)
{
    folder->length = length;
    text_add(folder, "/memory.oom.group");
    char flag[2];
    return !folder->cut && *os_read_text(folder->start, flag, sizeof flag) == '1';
}

/* The setting exists only in version 2 of cgroups, and holds for all that lie below. */
static bool is_in_oom_group(void)
{
    static char buffer[PATH_MAX];
    struct text folder = TEXT_IN(buffer);
    if (settings->options.cgroup[0] != '\0') {
        text_add_under(&folder, settings_tree()->origin, settings->options.cgroup);
        return kills_as_group(&folder, folder.length);
    }
    char memberships[1024] = "\n";
    os_read_text("/proc/self/cgroup", memberships + 1, sizeof memberships - 1);
    const char *path = strstr(memberships, "\n0::/");
    if (path == NULL)
        return false;
    path += strlen("\n0::");
    text_add(&folder, CGROUP_MOUNT);
    text_add_bytes(&folder, path, path[1] != '\n' ? strcspn(path, "\n") : 0);
    for (size_t length = folder.length; length >= strlen(CGROUP_MOUNT); length--)
        if ((buffer[length] == '/' || buffer[length] == '\0') && kills_as_group(&folder, length))
            return true;
    return false;
}

bool shared_fate_with_dumper(void)
{
    return is_in_container() || is_systemd_service() || is_in_oom_group();
}
