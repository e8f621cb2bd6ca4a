/* The verdict of `check`, for a gate that has been judged. */
#pragma once

#include "command/analyze/gate.h"

#include <stdio.h>

void gate_write_text(struct gate *gate, FILE *output, bool passed);
void gate_write_json(struct gate *gate, FILE *output, bool passed);
