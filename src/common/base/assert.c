#include "common/base/assert.h"

#include "common/base/os.h"
#include "common/base/text.h"

#include <unistd.h>

void assert_fail(const char *file, unsigned line, const char *condition)
{
    const char *message = TEXT_OF(256, "heapledger: ", file, ":", TEXT_DECIMAL(line),
                                  ": assertion failed: ", condition, "\n");
    OS_CALL(write, STDERR_FILENO, message, strlen(message));
    __builtin_trap();
}
