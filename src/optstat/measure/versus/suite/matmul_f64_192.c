/* C = A B, as a dot product for each cell. */
#include <stdint.h>

enum { N = 192 };
static double a[N * N], b[N * N], c[N * N];

const uint64_t optstat_flops = 2 * N * N * N;
const uint64_t optstat_moved_bytes = 24 * N * N;

void optstat_setup(void) {
  for (int i = 0; i < N * N; i++) a[i] = i % 101 / 64.0, b[i] = i % 53 / 32.0;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      double sum = 0;
      for (int k = 0; k < N; k++) sum += a[i * N + k] * b[k * N + j];
      c[i * N + j] = sum;
    }
}

double optstat_check(void) {
  double digest = 0;
  for (int i = 0; i < N * N; i++) digest += c[i] * (1.0 + i % 7);
  return digest;
}
