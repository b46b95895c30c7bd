/* The dot product of two vectors. */
#include <stdint.h>

enum { N = 1 << 20 };
static double x[N], y[N], result;

const uint64_t optstat_flops = 2 * N;
const uint64_t optstat_moved_bytes = 16 * N;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i % 101 / 64.0, y[i] = i % 53 / 32.0;
}

void optstat_run(void) {
  double sum = 0;
  for (int i = 0; i < N; i++) sum += x[i] * y[i];
  result = sum;
}

double optstat_check(void) { return result; }
