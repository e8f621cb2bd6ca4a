/* Warnings for the user. The dumper has no standard error, so it leaves the text in a ledger's
 * header, and the host prints it at its next allocation or at exit. For any thread. */
#pragma once

#include "common/ledger/format.h"

/* The warning is dropped if the host has yet to print an earlier one. */
void notice_post(struct ledger_header *header, const char *notice);
