/* Does what a command has asked of one host, on its serving thread. */
#pragma once

#include "dumper/served.h"

void jobs_run(struct served *host, struct job *job);
