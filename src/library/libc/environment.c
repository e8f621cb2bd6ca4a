#include "library/libc/environment.h"

#include "common/base/os.h"
#include "common/base/text.h"
#include "library/libc/threads.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The main thread's stack starts with argc, then the arguments, NULL, and the environment. */
char **environment_arguments(size_t *count)
{
    *count = *(size_t *)thread_stack_main_top();
    return (char **)thread_stack_main_top() + 1;
}

char **environment_entries(void)
{
    size_t count;
    char **arguments = environment_arguments(&count);
    return environ != NULL ? environ : arguments + count + 1;
}

const char *environment_value(const char *prefix)
{
    for (char **entries = environment_entries(); *entries != NULL; entries++)
        if (text_starts_with(*entries, prefix))
            return *entries + strlen(prefix);
    return NULL;
}

/* Some runtimes look for the auxiliary vector right after the environment. Returns
 * its size, or 0 if `environ` is no longer the one that the kernel made. */
static size_t auxiliary_vector_size(size_t entry_count)
{
    size_t count;
    char **arguments = environment_arguments(&count);
    if (environ != arguments + count + 1)
        return 0;
    const Elf64_auxv_t *vector = (const Elf64_auxv_t *)(environ + entry_count + 1);
    for (count = 0; vector[count++].a_type != AT_NULL;)
        continue;
    return count * sizeof *vector;
}

/* putenv and setenv allocate, and shells replace them with their own. */
void environment_put(char *entry)
{
    size_t count = 0;
    for (; environ != NULL && environ[count] != NULL; count++) {
        if (strncmp(environ[count], entry, strcspn(entry, "=") + 1) == 0) {
            /* Programs that retitle themselves count on the strings lying side by side. */
            if (strcmp(environ[count], entry) != 0)
                environ[count] = entry;
            return;
        }
    }
    size_t tail = auxiliary_vector_size(count);
    long copy = OS_CALL(mmap, 0, (count + 2) * sizeof *environ + tail, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy < 0)
        return;
    char **longer = (char **)copy;
    if (environ != NULL) {
        memcpy(longer, environ, count * sizeof *environ);
        memcpy(longer + count + 2, environ + count + 1, tail);
    }
    longer[count] = entry;
    environ = longer;
}
