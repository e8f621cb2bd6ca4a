#include "command/cli/preloads.h"

#include "command/util/file.h"
#include "command/util/memory.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <elf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LIBRARY "libheapledger.so"

static const struct {
    const char *name;
    const char *libraries[2]; /* newest first */
    const char *package;
} ALLOCATORS[] = {
    {"jemalloc", {"libjemalloc.so.2"}, "libjemalloc2"},
    {"tcmalloc", {"libtcmalloc_minimal.so.4"}, "libtcmalloc-minimal4"},
    {"mimalloc", {"libmimalloc.so.3", "libmimalloc.so.2"}, "libmimalloc-dev"},
};

static char *find_library(void)
{
    static const char *const places[] = {".", LIBDIR_FROM_BINDIR, "../lib"};
    char *self = realpath("/proc/self/exe", NULL);
    char *found = NULL;
    for (size_t i = 0; self != NULL && found == NULL && i < COUNT_OF(places); i++) {
        char *path =
            memory_format("%.*s%s/" LIBRARY, (int)(text_base_name(self) - self), self, places[i]);
        found = realpath(path, NULL);
        free(path);
    }
    if (found == NULL)
        terminal_complain("cannot find " LIBRARY " near %s", self != NULL ? self : "this command");
    free(self);
    return found;
}

static const char *find_allocator(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ALLOCATORS); i++) {
        if (strcasecmp(name, ALLOCATORS[i].name) != 0)
            continue;
        const char *const *libraries = ALLOCATORS[i].libraries;
        /* This searches without loading, and reports an error only if there is no such file. */
        for (size_t j = 0; j < COUNT_OF(ALLOCATORS[i].libraries) && libraries[j] != NULL; j++)
            if (dlopen(libraries[j], RTLD_LAZY | RTLD_NOLOAD) != NULL || dlerror() == NULL)
                return libraries[j];
        terminal_complain("cannot find %s (Debian package %s)", ALLOCATORS[i].name,
                          ALLOCATORS[i].package);
        return NULL;
    }
    terminal_complain("--allocator %s is not valid: expected jemalloc, tcmalloc or mimalloc", name);
    return NULL;
}

static void prepend(const char *variable, const char *entry)
{
    const char *old = getenv(variable);
    char *value = old != NULL && old[0] != '\0' ? memory_format("%s:%s", entry, old)
                                                : memory_copy_string(entry);
    setenv(variable, value, 1);
    free(value);
}

bool preloads_set(const char *allocator)
{
    if (allocator != NULL && (allocator = find_allocator(allocator)) == NULL)
        return false;
    char *library = find_library();
    if (library == NULL)
        return false;
    bool usable = strchr(library, ':') == NULL ||
                  !terminal_complain(
                      "cannot preload %s: the loader cannot take a path with a colon", library);
    if (allocator != NULL)
        prepend("LD_PRELOAD", allocator);
    /* LD_PRELOAD is split at spaces too, and the library path is not. */
    if (strchr(library, ' ') == NULL) {
        prepend("LD_PRELOAD", library);
    } else {
        prepend("LD_PRELOAD", text_base_name(library));
        *strrchr(library, '/') = '\0';
        prepend("LD_LIBRARY_PATH", library);
    }
    free(library);
    return usable;
}

static char *find_program(const char *program)
{
    const char *folders = getenv("PATH");
    for (const char *at = folders != NULL ? folders : "/bin:/usr/bin";
         strchr(program, '/') == NULL;) {
        int length = (int)strcspn(at, ":");
        char *path = memory_format("%.*s%s%s", length, at, length > 0 ? "/" : "", program);
        struct stat file;
        if (access(path, X_OK) == 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode))
            return path;
        free(path);
        if (at[length] == '\0')
            break;
        at += length + 1;
    }
    return memory_copy_string(program);
}

static bool gains_privileges(const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
        return false;
    return ((file.st_mode & S_ISUID) && file.st_uid != getuid()) ||
           ((file.st_mode & S_ISGID) && file.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static const char *obstacle_in_file(int fd)
{
    Elf64_Ehdr header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "it is not a 64-bit program";
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (pread(fd, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) !=
                sizeof segment ||
            segment.p_type == PT_INTERP)
            return NULL;
    return "it is statically linked, so it loads no library; link it dynamically";
}

const char *preloads_obstacle(const char *program)
{
    char *path = find_program(program);
    int fd = file_open_regular(path);
    /* The loader itself has no interpreter either. */
    const char *obstacle = fd >= 0 && !text_starts_with(text_base_name(path), "ld-linux")
                               ? obstacle_in_file(fd)
                               : NULL;
    if (obstacle == NULL && gains_privileges(path))
        obstacle = "it is setuid, setgid or has capabilities, so the loader ignores LD_PRELOAD; "
                   "run it as its owner";
    if (fd >= 0)
        close(fd);
    free(path);
    return obstacle;
}
