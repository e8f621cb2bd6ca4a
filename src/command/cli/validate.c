#include "command/analyze/consistency.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/dumper/ledger_file.h"
#include "command/profile/pprof_read.h"
#include "command/recover/audit.h"
#include "command/util/file.h"
#include "command/util/json.h"
#include "command/util/terminal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { STATUS_FAULTY = 1 };

static const char HELP[] =
    "Usage: heapledger validate [--format text|json] FILE...\n"
    "\n"
    "Checks the structure of a profile, or of a dead process's ledger, and names the first fault.\n"
    "It returns 1 if there is one, and changes nothing.\n"
    "\n"
    "Example:\n"
    "  heapledger validate ledgers/server.4242.1f2e3d4c.ledger\n";

static char *check_profile(int fd)
{
    struct profile profile;
    const char *cause = pprof_read_from(fd, &profile);
    char *fault = cause != NULL ? memory_copy_string(cause) : consistency_check(&profile);
    profile_free(&profile);
    return fault;
}

static void print_verdict(const char *path, const char *kind, const char *fault, bool json)
{
    char *name = terminal_escape(path);
    if (json) {
        struct json *writer = json_open(stdout);
        json_string(writer, "file", name);
        json_string(writer, "kind", kind);
        json_string(writer, "fault", fault);
        json_close(writer);
    } else {
        printf("%s: a %s %s%s%s\n", name, fault != NULL ? "faulty" : "sound", kind,
               fault != NULL ? ": " : "", fault != NULL ? fault : "");
    }
    free(name);
}

static int validate(const char *path, bool json)
{
    int fd = file_open_regular(path);
    if (fd < 0)
        return terminal_complain("cannot read %s: %s", path,
                                 fd == -EINVAL ? "it is not a regular file" : os_error_text(fd));
    char magic[sizeof LEDGER_MAGIC] = "";
    bool is_ledger = pread(fd, magic, sizeof magic - 1, 0) > 0 && strcmp(magic, LEDGER_MAGIC) == 0;
    int status = STATUS_BAD_INPUT;
    if (is_ledger && ledger_file_host_lives(fd)) {
        terminal_complain("cannot check %s: its process is running, and keeps changing it", path);
    } else {
        char *fault = is_ledger ? audit_file(fd) : check_profile(fd);
        terminal_end_progress();
        print_verdict(path, is_ledger ? "ledger" : "profile", fault, json);
        status = fault != NULL ? STATUS_FAULTY : 0;
        free(fault);
    }
    close(fd);
    return status;
}

int command_validate(int argc, char **argv)
{
    bool json = false;
    int status = flags_plain(argc, argv, HELP, &json);
    if (status != FLAGS_GO_ON)
        return status;
    if (optind == argc)
        return terminal_complain("validate needs a file; see heapledger validate --help");
    file_survive_shrinking();
    status = 0;
    for (int i = optind; i < argc; i++) {
        int result = validate(argv[i], json);
        status = MAX(status, result);
    }
    return status;
}
