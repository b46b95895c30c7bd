#include <stdint.h>
static float x[4096], y[4096];
const uint64_t optstat_flops = 2 * 4096, optstat_moved_bytes = 12 * 4096;   /* optional, for one call */

void optstat_setup(void) { for (int i = 0; i < 4096; i++) x[i] = i; }       /* optional, not timed */
void optstat_run(void) { for (int i = 0; i < 4096; i++) y[i] += 2 * x[i]; } /* timed, again and again */
double optstat_check(void) { return y[4095]; }                              /* optional, after one call */
