#include "command/symbol/symbolize.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/facts.h"
#include "command/profile/pprof_write.h"
#include "command/symbol/debug_file_search.h"
#include "command/symbol/location.h"
#include "common/base/os.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define SERVERS_VARIABLE "DEBUGINFOD_URLS"

static const char HELP[] =
    "Usage: heapledger symbolize [OPTIONS] FILE -o FILE\n"
    "\n"
    "Adds functions, files and lines to a profile, for the modules that lack them. Debug files\n"
    "are matched by build id, and one from another build is refused.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE  Where to write the profile. It may be the same file.\n"
    "  --debug-dir PATH   Look in this folder and below it, or at this file. May be repeated.\n"
    "  --debuginfod URL   Ask this server. The default is " SERVERS_VARIABLE ".\n"
    "\n"
    "Example:\n"
    "  heapledger symbolize --debug-dir build/ heap.server.4242.final.pb.gz -o named.pb.gz\n";

struct module_counts {
    size_t named;
    size_t missing;
    size_t refused;
    size_t incomplete; /* of those that are named */
};

static char *find_debug_file(const flag_values *folders, const struct identity *identity,
                             const char *module, char **mismatch)
{
    char *path = NULL;
    for (size_t i = 0; path == NULL && i < folders->count; i++)
        path = debug_file_search_folder(folders->at[i], identity, module, mismatch);
    if (path == NULL)
        path = debug_file_search_system(identity, module);
    const char *servers = getenv(SERVERS_VARIABLE);
    const char *error = NULL;
    if (path == NULL && servers != NULL && servers[0] != '\0')
        path = debug_file_search_servers(identity, &error);
    if (error != NULL)
        terminal_complain("cannot ask %s about %s: %s",
                          strchr(servers, '@') != NULL ? "debuginfod" : servers, /* a password */
                          module, error);
    return path;
}

/* The file with the DWARF that dwz has moved out of the one at `path`, or NULL. */
static char *find_shared_file(const flag_values *folders, const char *path)
{
    AUTO(elf_file_close) struct elf_file file = {0};
    struct identity identity;
    const char *name =
        elf_file_open(&file, path, NULL) ? elf_file_shared_link(&file, &identity) : NULL;
    AUTO_FREE char *mismatch = NULL;
    return name != NULL ? find_debug_file(folders, &identity, name, &mismatch) : NULL;
}

static void name_mapping(struct profile *profile, uint32_t id, const flag_values *folders,
                         struct module_counts *modules)
{
    const char *module = profile_string(profile, profile->mappings.at[id - 1].path);
    const char *build_id = profile_string(profile, profile->mappings.at[id - 1].build_id);
    struct identity identity;
    AUTO_FREE char *mismatch = NULL;
    AUTO_FREE char *path = debug_file_search_parse_id(build_id, &identity)
                               ? find_debug_file(folders, &identity, module, &mismatch)
                               : NULL;
    AUTO_FREE char *shared = path != NULL ? find_shared_file(folders, path) : NULL;
    const char *gap = NULL;
    long count = path != NULL ? symbolize_mapping(profile, id, path, shared, &identity, &gap) : -1;
    if (count >= 0) {
        modules->named++;
        terminal_complain("named %ld frames of %s, from %s", count, module, path);
        modules->incomplete += gap != NULL;
        if (gap != NULL)
            terminal_complain("%s: %s", path, gap);
    } else if (path != NULL || mismatch != NULL) {
        modules->refused++;
        terminal_complain("refused %s: its build id differs from that of %s, which is %s",
                          path != NULL ? path : mismatch, module, build_id);
    } else {
        modules->missing++;
        terminal_complain("found no debug file for %s, %s%s", module,
                          build_id[0] != '\0' ? "build id " : "which has no build id", build_id);
    }
}

static struct module_counts name_mappings(struct profile *profile, const flag_values *folders)
{
    AUTO_FREE bool *used = NEW(bool, profile->mappings.count + 1);
    for (size_t i = 0; i < profile->locations.count; i++)
        used[profile->locations.at[i].mapping] = true;
    struct module_counts modules = {0};
    for (uint32_t id = 1; id <= profile->mappings.count; id++) {
        terminal_progress("Looking for debug files", id - 1, profile->mappings.count);
        const struct mapping *mapping = &profile->mappings.at[id - 1];
        if (used[id] && (!mapping->has_lines ||
                         location_has_gap(profile, profile_string(profile, mapping->path))))
            name_mapping(profile, id, folders, &modules);
    }
    terminal_end_progress();
    if (modules.missing == 0 && modules.incomplete == 0)
        facts_remove(profile, FACT_MISSING_NAMES);
    return modules;
}

static void take_folder(const struct flag *flag)
{
    if (access(optarg, R_OK) != 0)
        exit(terminal_complain("cannot read %s: %s", optarg, os_error_text(-errno)));
    flags_list(flag);
}

int command_symbolize(int argc, char **argv)
{
    const char *path = NULL;
    const char *servers = NULL;
    flag_values folders = {0};
    const struct flag flags[] = {
        {"output", required_argument, flags_text, &path},
        {"debug-dir", required_argument, take_folder, &folders},
        {"debuginfod", required_argument, flags_text, &servers},
        {0},
    };
    flags_parse(argc, argv, ":ho:", HELP, flags);
    flags_require(argc - optind == 1 && path != NULL, argv, "one profile and -o FILE");
    if (servers != NULL)
        setenv(SERVERS_VARIABLE, servers, 1);
    struct profile profile = sources_load(flags_sources(argc, argv));
    struct module_counts modules = name_mappings(&profile, &folders);
    if (modules.refused > 0 || (modules.named == 0 && modules.missing > 0))
        return terminal_complain("%s was not written; give the right --debug-dir or --debuginfod",
                                 path);
    struct output output = output_open(path);
    return output_close(output, pprof_write(&profile, fileno(output.file)));
}
