/* What `run` prints once the program has ended. */
#pragma once

#include "command/cli/outcome.h"

/* Prints on standard error. `complete` is the result of outcome_await. */
void summary_print(struct outcome *outcome, bool complete, const char *ledger_folder);
