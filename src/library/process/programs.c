#include "library/process/programs.h"

#include "common/base/os.h"
#include "library/host/settings.h"
#include "library/libc/environment.h"
#include "library/record/live_bytes.h"

#include <paths.h>
#include <sys/auxv.h>

static bool are_noted;

static struct start_note add(enum start_kind kind, const char *file, const char *name)
{
    struct start_note note = {kind, file, name, os_random()};
    starts_add(settings_tree()->folder, settings_tree()->secret, &note);
    return note;
}

void programs_begin(bool is_seen)
{
    are_noted = starts_are_noted(settings_tree()->folder, settings_tree()->secret);
    if (are_noted)
        live_bytes_follow_exactly();
    const char *file = (const char *)getauxval(AT_EXECFN);
    if (!are_noted || !is_seen || file == NULL)
        return;
    add(START_SEEN, file, "");
    /* This is how execvp and shells run a script that has no #! line. */
    size_t count;
    char **arguments = environment_arguments(&count);
    if (strcmp(file, _PATH_BSHELL) == 0 && count > 1 && arguments[1][0] != '-')
        add(START_SEEN, arguments[1], "");
}

bool programs_are_noted(void)
{
    return are_noted;
}

/* A bad pointer must fail in the kernel, and not crash here. */
static bool is_readable(const void *pointer)
{
    return pointer != NULL && os_readable((uintptr_t)pointer & ~(sizeof(uint64_t) - 1));
}

struct start_note programs_expect(const char *file, char *const *arguments, bool is_exec)
{
    if (!are_noted || !is_readable(file))
        return (struct start_note){0};
    bool is_root = is_exec && (uint64_t)OS_CALL(getpid) == settings_tree()->root;
    if (!settings->options.children && !is_root)
        return (struct start_note){0};
    bool has_name = is_readable(arguments) && is_readable(arguments[0]) &&
                    *text_base_name(arguments[0]) != '\0';
    return starts_is_loader(file) ? (struct start_note){0}
                                  : add(START_EXPECTED, file, has_name ? arguments[0] : file);
}

void programs_cancel(const struct start_note *note)
{
    if (note->file != NULL)
        starts_remove(settings_tree()->folder, settings_tree()->secret, note);
}

void programs_note_gap(void)
{
    if (are_noted)
        add(START_EXPECTED, "", settings->name);
}
