#include "command/analyze/amount.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/control/finder.h"
#include "command/report/views/status.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#define ROW "%7s  %-11s %11s %11s  %-8s %.*s\n"
#define UNREACHABLE "unreachable"

enum { LONGEST_COMMAND = 100 };

static const char HELP[] =
    "Usage: heapledger list [--format text|json]\n"
    "\n"
    "Lists your processes that are being profiled; for root, everyone's. ~ marks an estimate.\n"
    "\n"
    "Example:\n"
    "  heapledger list\n";

static struct figure total_of(const struct profile *status, const char *type)
{
    struct figure figure;
    struct text text = TEXT_IN(figure.text);
    TEXT_JOIN(&text, amount_is_estimated(status) ? "~" : "",
              amount_figure(profile_total(status, profile_find_type(status, type)), "bytes").text);
    return figure;
}

static void print_row(const char *pid, const struct profile *status)
{
    const char *state = profile_find_comment(status, "state");
    const char *command = profile_find_comment(status, "command");
    command = command != NULL ? command : "";
    printf(ROW, pid, state != NULL ? state : "", total_of(status, "inuse_space").text,
           total_of(status, "peak_space").text,
           amount_is_estimated(status) ? amount_figure(status->period, "bytes").text : "all",
           (int)text_fitting(command, LONGEST_COMMAND), command);
}

static void print_host(pid_t pid, const struct profile *status, const char *fault,
                       struct json *json)
{
    char number[16];
    snprintf(number, sizeof number, "%d", pid);
    char *cause = fault != NULL ? terminal_escape(fault) : NULL;
    if (json && cause != NULL) {
        JSON_ROW (json) {
            json_int(json, "pid", pid);
            json_string(json, "state", UNREACHABLE);
            json_string(json, "error", cause);
        }
    } else if (json) {
        JSON_ROW (json)
            status_json(json, status, pid);
    } else if (cause != NULL) {
        printf(ROW, number, UNREACHABLE, "", "", "", INT_MAX, cause);
    } else {
        print_row(number, status);
    }
    free(cause);
}

int command_list(int argc, char **argv)
{
    bool json = false;
    int result = flags_plain(argc, argv, HELP, &json);
    if (result != FLAGS_GO_ON)
        return result;
    if (optind != argc)
        return terminal_complain("list takes no arguments; for one process, use heapledger status");
    remote_list remotes = finder_all();
    size_t count = 0;
    struct json *writer = json ? json_open(stdout) : NULL;
    if (json)
        json_array(writer, "processes");
    for (size_t i = 0; i < remotes.count; i++) {
        struct profile status;
        char *fault = remote_profile(&remotes.at[i], CONTROL_STATUS, &status);
        if (!remotes.at[i].has_ended) {
            if (!json && count == 0)
                printf(ROW, "PID", "STATE", "LIVE", "PEAK", "SAMPLE", INT_MAX, "COMMAND");
            print_host(remotes.at[i].pid, &status, fault, writer);
            count++;
        }
        free(fault);
        profile_free(&status);
    }
    if (json) {
        json_end_array(writer);
        json_close(writer);
    }
    if (count == 0 && !json)
        terminal_complain(
            "no process is being profiled; start one with `heapledger run -- PROGRAM`");
    free(remotes.at);
    return 0;
}
