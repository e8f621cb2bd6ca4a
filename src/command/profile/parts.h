/* Profiles on their way to becoming one: the latest of each process, merged. */
#pragma once

#include "command/profile/profile.h"

struct part {
    struct profile profile;
    char *source;  /* for messages */
    char *process; /* its label */
};

typedef VECTOR(struct part) part_list;

/* Takes over both texts, and returns the profile for the caller to fill. */
struct profile *parts_add(part_list *parts, char *source, char *process);

/* Merges and frees them, unless there is a `fault` already. Returns the fault, or NULL. */
char *parts_finish(part_list *parts, char *fault, struct profile *merged);

void parts_drop_last(part_list *parts);
