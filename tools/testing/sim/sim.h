/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SIM_SIM_H
#define SIM_SIM_H

/* Runs the scenario that @seed gives. A violation ends the program. */
void run_seed(u64 new_seed);
/* Measures streams over the path that the settings describe, and prints the result as JSON. */
void set_stream_setting(const char *name, u64 value);
void run_streams(void);

#endif
