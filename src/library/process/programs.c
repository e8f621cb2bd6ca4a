#include "library/process/programs.h"

#include "common/base/os.h"
#include "library/host/settings.h"
#include "library/libc/environment.h"
#include "library/link/handover.h"
#include "library/record/hook_guard.h"
#include "library/record/live_bytes.h"

#include <fcntl.h>
#include <paths.h>
#include <sys/auxv.h>
#include <unistd.h>

/* The last resort, for a process that can reach `check` in no way but through its ledger. */
static void report_lost_note(void)
{
    uint32_t mode = hook_guard_mark_inside();
    if (mode != GUARD_INSIDE && host_header() != NULL)
        host_report_unseen("a program was started where check cannot be reached, so it may have "
                           "run unseen; start it in check's network namespace");
    hook_guard_restore(mode);
}

static struct start_note add(enum start_kind kind, const char *file, const char *name)
{
    struct start_note note = {kind, file, name, os_random()};
    if (!starts_add(settings_tree(), &note) && kind == START_EXPECTED)
        report_lost_note();
    return note;
}

/* A dumper has the rights of the process that started it. */
static bool has_useless_dumper(void)
{
    return handover_started_dumper() &&
           OS_CALL(faccessat, AT_FDCWD, settings_tree()->folder, W_OK | X_OK) < 0;
}

void programs_begin(bool is_seen)
{
    if (programs_are_noted())
        live_bytes_follow_exactly();
    const char *file = (const char *)getauxval(AT_EXECFN);
    if (!programs_are_noted() || !is_seen || file == NULL || has_useless_dumper())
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
    return settings_tree()->notes_key != 0;
}

/* A bad pointer must fail in the kernel, and not crash here. */
static bool is_readable(const void *pointer)
{
    return pointer != NULL && os_readable((uintptr_t)pointer & ~(sizeof(uint64_t) - 1));
}

struct start_note programs_expect(const char *file, char *const *arguments, bool is_exec)
{
    if (!programs_are_noted() || !is_readable(file))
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
        starts_remove(settings_tree(), note);
}

void programs_note_gap(void)
{
    if (programs_are_noted())
        add(START_EXPECTED, "", settings->name);
}
