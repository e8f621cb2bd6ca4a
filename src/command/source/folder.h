#pragma once
#include "command/profile/folder.h"
