#include "command/symbol/symbolize.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/pprof_write.h"
#include "command/source/sources.h"
#include "command/symbol/debug_file_search.h"
#include "command/util/terminal.h"
#include "common/base/os.h"

#include <errno.h>
#include <unistd.h>

#define SERVERS_VARIABLE "DEBUGINFOD_URLS"

enum { DEBUG_DIR = 256, DEBUGINFOD };

static const struct option FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"debug-dir", required_argument, NULL, DEBUG_DIR},
    {"debuginfod", required_argument, NULL, DEBUGINFOD},
    {"help", no_argument, NULL, FLAGS_HELP},
    {0},
};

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

typedef VECTOR(const char *) folder_list;

struct outcome {
    size_t named;
    size_t missing;
    size_t refused;
};

static char *find_debug_file(const folder_list *folders, const struct identity *identity,
                             const char *module, char **mismatch)
{
    char *path = NULL;
    for (size_t i = 0; path == NULL && i < folders->count; i++)
        path = search_folder(folders->at[i], identity, module, mismatch);
    if (path == NULL)
        path = search_system(identity, module);
    const char *servers = getenv(SERVERS_VARIABLE);
    const char *fault = NULL;
    if (path == NULL && servers != NULL && servers[0] != '\0')
        path = search_servers(identity, &fault);
    if (fault != NULL)
        terminal_complain("cannot ask %s about %s: %s", servers, module, fault);
    return path;
}

static void name_mapping(struct profile *profile, uint32_t id, const folder_list *folders,
                         struct outcome *outcome)
{
    const char *module = profile_string(profile, profile->mappings.at[id - 1].path);
    const char *build_id = profile_string(profile, profile->mappings.at[id - 1].build_id);
    struct identity identity;
    char *mismatch = NULL;
    char *path = search_identity(build_id, &identity)
                     ? find_debug_file(folders, &identity, module, &mismatch)
                     : NULL;
    long count = path != NULL ? symbolize_mapping(profile, id, path, &identity) : -1;
    if (count >= 0) {
        outcome->named++;
        terminal_complain("named %ld frames of %s, from %s", count, module, path);
    } else if (path != NULL || mismatch != NULL) {
        outcome->refused++;
        terminal_complain("refused %s: its build id differs from that of %s, which is %s",
                          path != NULL ? path : mismatch, module, build_id);
    } else {
        outcome->missing++;
        terminal_complain("found no debug file for %s, %s%s", module,
                          build_id[0] != '\0' ? "build id " : "which has no build id", build_id);
    }
    free(path);
    free(mismatch);
}

static int symbolize(struct profile *profile, const folder_list *folders, const char *path)
{
    bool *used = NEW(bool, profile->mappings.count + 1);
    for (size_t i = 0; i < profile->locations.count; i++)
        used[profile->locations.at[i].mapping] = true;
    struct outcome outcome = {0};
    for (uint32_t id = 1; id <= profile->mappings.count; id++) {
        terminal_progress("Looking for debug files", id - 1, profile->mappings.count);
        if (used[id] && !profile->mappings.at[id - 1].has_lines)
            name_mapping(profile, id, folders, &outcome);
    }
    free(used);
    terminal_end_progress();
    if (outcome.refused > 0 || (outcome.named == 0 && outcome.missing > 0))
        return terminal_complain("%s was not written; give the right --debug-dir or --debuginfod",
                                 path);
    struct output output;
    return output_open(&output, path)
               ? output_close(&output, pprof_write(profile, fileno(output.file)))
               : STATUS_BAD_INPUT;
}

static int run(int argc, char **argv, folder_list *folders, struct profile *profile)
{
    const char *path = NULL;
    for (int flag; (flag = flags_next(argc, argv, ":ho:", FLAGS)) != FLAGS_END;) {
        if (flag == FLAGS_BAD)
            return STATUS_BAD_INPUT;
        if (flag == FLAGS_HELP)
            return fputs(HELP, stdout) < 0;
        if (flag == DEBUG_DIR && access(optarg, R_OK) != 0)
            return terminal_complain("cannot read %s: %s", optarg, os_error_text(-errno));
        if (flag == DEBUG_DIR)
            *VECTOR_ADD(folders) = optarg;
        else if (flag == DEBUGINFOD)
            setenv(SERVERS_VARIABLE, optarg, 1);
        else
            path = optarg;
    }
    if (argc - optind != 1 || path == NULL)
        return terminal_complain(
            "symbolize needs one profile and -o FILE; see heapledger symbolize --help");
    return sources_load((struct sources){argv + optind, 1, 0}, profile)
               ? symbolize(profile, folders, path)
               : STATUS_BAD_INPUT;
}

int command_symbolize(int argc, char **argv)
{
    folder_list folders = {0};
    struct profile profile = {0};
    int status = run(argc, argv, &folders, &profile);
    profile_free(&profile);
    free(folders.at);
    return status;
}
