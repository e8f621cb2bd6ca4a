#pragma once
#include "command/snapshot/host_facts.h"
#define comments_hidden_heap host_facts_hidden_heap
#define comments_saw_nothing(profile, header) facts_has(profile, FACT_NOTHING_SEEN)
#define COMMENTS_NOTHING_SEEN FACTS_NOTHING_SEEN
