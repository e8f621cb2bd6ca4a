/* A command's requests to the dumper of a running host. A fault is a whole message, which the
 * caller frees. */
#pragma once

#include "command/profile/profile.h"
#include "common/protocol/control.h"

#include <sys/types.h>

struct remote {
    pid_t pid; /* 0 if unknown */
    uint64_t socket;
    uint64_t key;
    bool is_root;
    bool has_file;  /* for its ledger */
    bool has_ended; /* why the last request failed */
    uint64_t flags; /* for its requests */
};

/* The caller closes `*fd`, which is -1 if none came. Either result may be left out as NULL. */
char *remote_ask(struct remote *remote, enum control_verb verb, char **text, int *fd);

/* For the verbs that yield a profile. It must be freed either way. */
char *remote_profile(struct remote *remote, enum control_verb verb, struct profile *profile);
