#include "command/report/views/explain.h"
#include "command/analyze/account.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

static const char HELP[] =
    "Usage: heapledger explain [--format text|json] SOURCE...\n"
    "\n"
    "Shows where a process's resident memory is, and what would shrink it. A SOURCE is a profile,\n"
    "a folder of them, or the id of a running process. Each process gets an account of its own.\n"
    "\n"
    "Examples:\n"
    "  heapledger explain 4242\n"
    "  heapledger explain --format json heap.server.4242.final.pb.gz\n";

/* NULL if any part has an account. */
static char *fault_of(const part_list *parts)
{
    const char *reason = NULL;
    for (size_t i = parts->count; i-- > 0;) {
        struct account account;
        reason = account_read(&account, &parts->at[i].profile);
        account_free(&account);
        if (reason == NULL)
            break;
    }
    return reason != NULL ? memory_format("cannot explain %s: %s", parts->at[0].source, reason)
                          : NULL;
}

static int show(part_list *parts, bool json)
{
    struct output output;
    if (!output_open(&output, NULL))
        return STATUS_BAD_INPUT;
    if (json) {
        struct json *writer = json_open(output.file);
        JSON_ARRAY (writer, "processes")
            for (size_t i = 0; i < parts->count; i++)
                JSON_ROW (writer)
                    explain_json(writer, &parts->at[i].profile);
        json_close(writer);
    }
    for (size_t i = 0; !json && i < parts->count; i++) {
        fputs(i == 0 ? "" : "\n", output.file);
        explain_text(output.file, &parts->at[i].profile);
    }
    return output_close(&output, 0);
}

int command_explain(int argc, char **argv)
{
    bool json = false;
    int status = flags_plain(argc, argv, HELP, &json);
    if (status != FLAGS_GO_ON)
        return status;
    if (optind == argc)
        return terminal_complain(
            "explain needs a profile, a folder or a process id; see heapledger explain --help");
    part_list parts = {0};
    struct sources sources = {argv + optind, (size_t)(argc - optind), 0};
    char *fault = sources_gather(sources, &parts);
    status = terminal_fail(fault != NULL ? fault : fault_of(&parts));
    if (status == 0) {
        sources_mention_descendants(sources);
        status = show(&parts, json);
    }
    while (parts.count > 0)
        parts_drop_last(&parts);
    free(parts.at);
    return status;
}
