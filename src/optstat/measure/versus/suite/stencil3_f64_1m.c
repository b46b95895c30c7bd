/* A three-point stencil over a vector with one cell of margin at each end. */
#include <stdint.h>

enum { N = 1 << 20 };
static double x[N + 2], y[N];

const uint64_t optstat_flops = 5 * N;
const uint64_t optstat_moved_bytes = 16 * N;

void optstat_setup(void) {
  for (int i = 0; i < N + 2; i++) x[i] = i % 101 / 64.0;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) y[i] = 0.25 * x[i] + 0.5 * x[i + 1] + 0.125 * x[i + 2];
}

double optstat_check(void) {
  double digest = 0;
  for (int i = 0; i < N; i++) digest += y[i] * (1.0 + i % 7);
  return digest;
}
