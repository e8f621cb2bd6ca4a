/* A profile's comments: what process it shows, and every reason why it may be incomplete. */
#pragma once

#include "command/snapshot/host_model.h"

void comments_add(struct profile *profile, const struct host_model *model,
                  struct occasion occasion);

/* The parts of that which time profiles have too. */
void comments_add_process(struct profile *profile, const struct host_model *model,
                          struct occasion occasion);
void comments_add_losses(struct profile *profile, const struct ledger_header *header);

/* Writes each count that is not 0 before its cause, and returns their sum. */
uint64_t comments_list_causes(struct text *text, const uint64_t *counts, const char *const *causes,
                              size_t cause_count);

/* Why some of the program's heap cannot be seen, and the cure; or NULL. The caller frees it. */
char *comments_hidden_heap(const struct host_code *code);

/* Whether the profile is empty for no known reason. */
bool comments_saw_nothing(const struct profile *profile, const struct ledger_header *header);

#define COMMENTS_NOTHING_SEEN                                                                      \
    "no allocation was seen; if the program does allocate, make it use malloc from a shared "      \
    "library"
