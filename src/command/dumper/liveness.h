/* Ends a host's wait at exit. The dumper learns that a host is gone from ledger_file_host_lives. */
#pragma once

#include "common/ledger/format.h"

/* Tells a host which process serves it. */
void liveness_begin(struct ledger_header *header);

/* Tells a host that the dumper has done all that it will do for it. */
void liveness_end(struct ledger_header *header);

/* Tells a host that it will not be served, so that it does not wait at exit. */
void liveness_refuse(struct ledger_header *header);
