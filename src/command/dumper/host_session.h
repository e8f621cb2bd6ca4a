/* All that a host thread holds for its host, and the making of that host's profiles, for dumps
 * and for commands. Only that thread may call these. */
#pragma once

#include "command/dumper/host_table.h"
#include "command/dumper/liveness.h"
#include "command/dumper/near_limit.h"
#include "command/dumper/profile_files.h"
#include "command/dumper/tree_config.h"
#include "command/snapshot/host_model.h"

struct host_session {
    struct tree_config *config;
    struct ledger_header *header;
    const char *ledger_path; /* NULL unless the ledger is a file */
    struct host_model model;
    struct profile_files files;
    struct liveness liveness;
    struct near_limit near_limit;
    struct host_table_entry entry;
    struct profile before_exec; /* scanned as the host was about to execute a program; or zeroed */
    char *exec_refusal;         /* why that scan was refused, or NULL */
};

/* Writes a numbered dump. The host is warned if that fails. */
void host_session_dump(struct host_session *host, enum trigger trigger);

/* Writes the last dump, if the host needs one. `state` is its enum host_state. The caller frees
 * `set`, which is slow, after it has released the host. Returns false if the dump failed, in which
 * case a ledger file must be kept for `recover`. */
bool host_session_dump_final(struct host_session *host, uint32_t state, struct profile_set *set);

/* Frees what was kept for an exec. */
void host_session_forget_exec(struct host_session *host);

/* Carries out a request and finishes it. It then belongs to the thread that submitted it again. */
void host_session_answer(struct host_session *host, struct host_request *request);
