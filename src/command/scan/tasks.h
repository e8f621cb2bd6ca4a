#include "command/proc/tasks.h"
