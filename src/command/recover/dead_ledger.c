#include "command/recover/dead_ledger.h"

#include "command/recover/audit.h"
#include "command/recover/version1.h"
#include "command/util/file.h"

const char *dead_ledger_open(struct dead_ledger *ledger, int fd)
{
    *ledger = (struct dead_ledger){.converted = -1};
    if (version1_matches(fd)) {
        fd = ledger->converted = version1_convert(fd, &ledger->damage);
        if (fd < 0)
            return os_error_text(fd);
    }
    const char *error = reader_open_copy(&ledger->reader, fd);
    if (error == NULL && ledger->damage == NULL)
        ledger->damage = audit_ledger(&ledger->reader);
    return error;
}

void dead_ledger_close(struct dead_ledger *ledger)
{
    reader_close(&ledger->reader);
    file_close_descriptor(&ledger->converted);
    free(ledger->damage);
}

char *dead_ledger_validate(int fd)
{
    AUTO(dead_ledger_close) struct dead_ledger ledger;
    const char *error = dead_ledger_open(&ledger, fd);
    if (error != NULL || ledger.damage != NULL)
        return memory_copy_string(error != NULL ? error : ledger.damage);
    return ledger.converted < 0 ? audit_links(&ledger.reader) : NULL;
}
