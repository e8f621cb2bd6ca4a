#include "command/cli/output.h"

#include "command/util/memory.h"
#include "command/util/terminal.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool output_open(struct output *output, const char *path)
{
    *output = (struct output){.file = stdout};
    if (path == NULL || strcmp(path, "-") == 0)
        return true;
    output->path = path;
    /* A device, pipe or link is written through, not replaced. */
    struct stat existing;
    if (lstat(path, &existing) != 0 || S_ISREG(existing.st_mode))
        output->temporary = memory_format("%s.%d.tmp", path, getpid());
    output->file = output->temporary != NULL ? fopen(output->temporary, "wxe") : fopen(path, "we");
    if (output->file == NULL) {
        terminal_complain("cannot write %s: %s", path, os_error_text(-errno));
        free(output->temporary);
    }
    return output->file != NULL;
}

bool output_can_open(const char *path)
{
    char *folder = memory_format("%.*s.", (int)(text_base_name(path) - path), path);
    bool can = strcmp(path, "-") == 0 || access(path, W_OK) == 0 || access(folder, W_OK) == 0 ||
               !terminal_complain("cannot write %s: %s", path, os_error_text(-errno));
    free(folder);
    return can;
}

int output_close(struct output *output, int error)
{
    bool failed = ferror(output->file);
    if (((output->path != NULL ? fclose(output->file) : fflush(output->file)) != 0 || failed) &&
        error == 0)
        error = errno != 0 ? -errno : -EIO;
    if (output->temporary != NULL && error == 0 && rename(output->temporary, output->path) != 0)
        error = -errno;
    if (output->temporary != NULL && error != 0)
        unlink(output->temporary);
    free(output->temporary);
    if (error == 0)
        return 0;
    return terminal_complain("cannot write %s: %s",
                             output->path != NULL ? output->path : "the output",
                             os_error_text(error));
}
