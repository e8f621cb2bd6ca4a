/* Writes the verdict of `check`, for a gate that has been judged. */
#pragma once

#include "command/analyze/gate.h"

#include <stdio.h>

void check_text(FILE *output, struct gate *gate);
void check_json(FILE *output, struct gate *gate);
