/* The sum of a vector of integers. */
#include <stdint.h>

enum { N = 1 << 20 };
static int64_t x[N], result;

const uint64_t optstat_flops = 0;
const uint64_t optstat_moved_bytes = 8 * N;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = (int64_t)i * 7919 % 2003 - 900;
}

void optstat_run(void) {
  int64_t sum = 0;
  for (int i = 0; i < N; i++) sum += x[i];
  result = sum;
}

double optstat_check(void) { return (double)result; }
