#include "library/record/settings.h"

#include "common/base/os.h"
#include "library/record/host.h"
#include "library/record/warn.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier)

static bool name_matches;

/* The kernel runs a script as INTERPRETER [OPTION] SCRIPT. */
static const char *started_as(char **arguments, size_t count)
{
    const char *file = (const char *)getauxval(AT_EXECFN);
    file = file != NULL ? file : "";
    for (size_t i = 1; i < MIN(count, (size_t)3); i++)
        if (strcmp(arguments[i], file) == 0)
            return file;
    return count > 0 && *text_base_name(arguments[0]) != '\0' ? arguments[0] : file;
}

static void read_command(char **arguments, size_t count)
{
    struct text name = TEXT_IN(host.name);
    text_add(&name, text_base_name(started_as(arguments, count)));
    struct text command = TEXT_IN(host.command);
    for (size_t i = 0; i < count && !command.cut; i++)
        TEXT_JOIN(&command, i > 0 ? " " : "", arguments[i]);
}

static bool is_option(const char *entry)
{
    return text_starts_with(entry, OPTIONS_PREFIX) && !text_starts_with(entry, TREE_VARIABLE "=");
}

/* Returns a hash of the entries that were refused, whatever their order. */
static uint64_t apply_variables(char **entries, bool complain)
{
    uint64_t refused = 0;
    struct text accepted = TEXT_IN(host.settings);
    for (; *entries != NULL; entries++) {
        if (!is_option(*entries))
            continue;
        char buffer[384];
        struct text complaint = TEXT_IN(buffer);
        const struct option_spec *spec;
        enum option_outcome outcome =
            options_set_variable(&host.options, *entries, &spec, &complaint);
        if (outcome == OPTION_SET) {
            TEXT_JOIN(&accepted, *entries, "\n");
            continue;
        }
        refused += hash_bytes(*entries, strlen(*entries));
        if (complain && outcome == OPTION_INVALID)
            WARN(buffer, "; using ", spec->default_value);
        else if (complain)
            WARN(buffer);
    }
    return refused;
}

static char **environment(void)
{
    return environ != NULL ? environ : (char **)__libc_stack_end + *(size_t *)__libc_stack_end + 2;
}

const char *settings_variable(const char *prefix)
{
    for (char **entries = environment(); *entries != NULL; entries++)
        if (text_starts_with(*entries, prefix))
            return *entries + strlen(prefix);
    return NULL;
}

static void choose_folder(struct tree *tree)
{
    int error = tree_plant(tree, &host.options);
    atomic_fetch_and(&tree->told, ~(1U << WARNING_FOLDER | 1U << WARNING_LEDGER_FILE));
    if (error < 0)
        WARN_ONCE(WARNING_FOLDER, "cannot write profiles to ",
                  tree->folder[0] ? tree->folder : host.options.dir, ": ", os_error_text(error),
                  "; set HEAPLEDGER_DIR to a writable folder");
}

void settings_read(void)
{
    char **entries = environment();
    read_command((char **)__libc_stack_end + 1, *(size_t *)__libc_stack_end);
    options_set_defaults(&host.options);
    /* A setuid program must not write where its caller says. */
    if (getauxval(AT_SECURE))
        return;

    struct tree *tree = &host.tree;
    bool joined = tree_read(tree, settings_variable(TREE_VARIABLE "="));
    /* Complaints need a second pass, as `quiet` may come last. */
    uint64_t refused = apply_variables(entries, false);
    if (refused != tree->settings)
        apply_variables(entries, true);
    tree->settings = refused;

    if (!joined)
        tree->root = host.pid;
    if (!joined || !tree_join(tree, &host.options))
        choose_folder(tree);
    name_matches = fnmatch(host.options.only, host.name, 0) == 0;
}

bool settings_select_host(void)
{
    return name_matches && host.tree.folder[0] != '\0' &&
           (host.options.children || host.pid == host.tree.root);
}
