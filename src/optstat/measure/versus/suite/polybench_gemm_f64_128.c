/* C = alpha A B + beta C, a row at a time. */
#include <stdint.h>

enum { N = 128 };
static double a[N * N], b[N * N], c[N * N];

const uint64_t optstat_flops = 3 * N * N * N + N * N;
const uint64_t optstat_moved_bytes = 32 * N * N;

void optstat_setup(void) {
  for (int i = 0; i < N * N; i++) a[i] = i % 101 / 64.0, b[i] = i % 53 / 32.0, c[i] = i % 29 / 16.0;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j < N; j++) c[i * N + j] *= 0.75;
    for (int k = 0; k < N; k++)
      for (int j = 0; j < N; j++) c[i * N + j] += 1.5 * a[i * N + k] * b[k * N + j];
  }
}

double optstat_check(void) {
  double digest = 0;
  for (int i = 0; i < N * N; i++) digest += c[i] * (1.0 + i % 7);
  return digest;
}
