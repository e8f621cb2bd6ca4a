/* The signal that asks for a profile: SIGUSR2, unless the `signal` option names another. */
#pragma once

/* Installs the handler, unless the signal is already caught or ignored. */
void dump_signal_install(void);
