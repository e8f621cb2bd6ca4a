#include "command/proc/cgroup.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECOND_VERSION "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define FIRST_VERSION(root)                                                                        \
    "31 24 0:27 / /c/cpu rw - cgroup cgroup rw,cpu\n"                                              \
    "32 24 0:28 " root " /c/memory rw - cgroup cgroup rw,memory\n"

static void expect_folder(const char *memberships, const char *mounts, const char *folder)
{
    FILE *first = fmemopen((void *)(uintptr_t)memberships, strlen(memberships), "r");
    FILE *second = fmemopen((void *)(uintptr_t)mounts, strlen(mounts), "r");
    struct cgroup cgroup = {0};
    assert_int_equal(cgroup_locate(&cgroup, first, second), folder != NULL);
    if (folder != NULL)
        assert_string_equal(cgroup.folder, folder);
    free(cgroup.folder);
    fclose(first);
    fclose(second);
}

TEST(a_cgroup_is_found_on_a_machine_and_in_a_container_of_either_version)
{
    expect_folder("0::/system.slice/a.service\n", SECOND_VERSION,
                  "/sys/fs/cgroup/system.slice/a.service");
    expect_folder("0::/\n", SECOND_VERSION, "/sys/fs/cgroup");
    expect_folder("5:cpu:/x\n4:memory:/y\n0::/z\n", SECOND_VERSION FIRST_VERSION("/"),
                  "/c/memory/y");
    expect_folder("4:memory:/docker/abc\n", FIRST_VERSION("/docker/abc"), "/c/memory");
    expect_folder("4:memory:/a\\x2db/c\n", FIRST_VERSION("/a\\134x2db"), "/c/memory/c");
    expect_folder("4:memory:/docker/abcd\n", FIRST_VERSION("/docker/abc"), NULL);
    expect_folder("0::/../other\n", SECOND_VERSION, NULL);
    expect_folder("nonsense\n", SECOND_VERSION, NULL);
}

TEST(the_fullest_ancestor_counts)
{
    static const char *const files[][2] = {
        {"/memory.max", "1000\n"},
        {"/memory.current", "950\n"},
        {"/memory.stat", "inactive_file 50\n"},
        {"/a/memory.max", "500\n"},
        {"/a/memory.current", "100\n"},
    };
    char top[] = "/tmp/cgroup-XXXXXX";
    assert_non_null(mkdtemp(top));
    char inner[64];
    char paths[COUNT_OF(files)][64];
    snprintf(inner, sizeof inner, "%s/a", top);
    mkdir(inner, 0700);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        snprintf(paths[i], sizeof paths[i], "%s%s", top, files[i][0]);
        FILE *file = fopen(paths[i], "w");
        fputs(files[i][1], file);
        fclose(file);
    }
    struct cgroup_use use;
    assert_true(cgroup_read(&(struct cgroup){inner, strlen(top)}, &use));
    assert_true(use.used == 900 && use.limit == 1000);
    assert_true(cgroup_read(&(struct cgroup){inner, strlen(inner)}, &use));
    assert_true(use.used == 100 && use.limit == 500);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        unlink(paths[i]);
    rmdir(inner);
    rmdir(top);
}
