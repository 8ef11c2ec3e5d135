/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SIM_SIM_H
#define SIM_SIM_H

/* Runs the scenario that @seed gives. A violation ends the program. */
void run_seed(u64 new_seed);
/* Measures the rows whose names match. Returns how many of them missed a goal. */
int run_matrix(const char *pattern);

#endif
