/* Tells whether the dumper is likely to be killed together with this process, as it is in a
 * container or a service. For the start of a program; never allocates. */
#pragma once

#include <stdbool.h>

bool shared_fate_with_dumper(void);
