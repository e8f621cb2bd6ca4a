/* Has each new thread adopted by the engines before its first instruction. One that is started in
 * another way is adopted when it is first recorded. */
#pragma once

void launches_hook(void);
