#include "common/base/assert.h"

#include "common/base/os.h"
#include "common/base/text.h"

#include <unistd.h>

void assert_fail(const char *file, unsigned line, const char *condition)
{
    char buffer[256];
    struct text message = TEXT_IN(buffer);
    TEXT_JOIN(&message, "heapledger: ", file, ":");
    text_add_number(&message, line, 10);
    TEXT_JOIN(&message, ": assertion failed: ", condition, "\n");
    OS_CALL(write, STDERR_FILENO, buffer, message.length);
    __builtin_trap();
}
