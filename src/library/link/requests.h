/* The host's own requests to its dumper, made as a command would. Never calls malloc; keeps errno.
 * Both return 0 or a negative error, and need a profiled process. */
#pragma once

#include <heapledger.h>

int requests_dump(void);
int requests_fetch(heapledger_writer *write, void *argument);
