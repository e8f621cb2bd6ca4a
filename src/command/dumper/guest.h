/* Sheds what the dumper has inherited from its host and should not have: whatever ranks it above
 * ordinary processes, and whatever would stop it from working. What confines the host, such as a
 * positive nice value or its cgroup, confines the dumper too. */
#pragma once

#include <stdbool.h>

/* Call it first, before any thread starts. */
void guest_settle(void);

/* True if a real-time policy could not be given up. The dumper must then do no work, as it could
 * keep its host from running. */
bool guest_is_real_time(void);
