#pragma once
#include "command/profile/facts.h"
#include "command/profile/parts.h"
#define parts_copy_notices facts_copy_notices
