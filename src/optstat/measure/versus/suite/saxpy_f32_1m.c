/* y = a x + y */
#include <stdint.h>

enum { N = 1 << 20 };
static float x[N], y[N];

const uint64_t optstat_flops = 2 * N;
const uint64_t optstat_moved_bytes = 12 * N;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i % 101 / 64.0f, y[i] = i % 53 / 32.0f;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) y[i] = 2.5f * x[i] + y[i];
}

double optstat_check(void) {
  double digest = 0;
  for (int i = 0; i < N; i++) digest += y[i] * (1.0 + i % 7);
  return digest;
}
