#include "command/cli/preload_check.h"

#include "command/util/file.h"
#include "command/util/memory.h"
#include "common/base/text.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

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

static const char *check_elf_headers(int fd)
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

const char *preload_check_program(const char *program)
{
    char *path = find_program(program);
    int fd = file_open_regular(path);
    /* The loader has no PT_INTERP segment either, but it does preload. */
    const char *obstacle = fd >= 0 && !text_starts_with(text_base_name(path), "ld-linux")
                               ? check_elf_headers(fd)
                               : NULL;
    if (obstacle == NULL && gains_privileges(path))
        obstacle = "it is setuid, setgid or has capabilities, so the loader ignores LD_PRELOAD; "
                   "run it as its owner";
    if (fd >= 0)
        close(fd);
    free(path);
    return obstacle;
}
