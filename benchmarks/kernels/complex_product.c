#include <stdint.h>

enum { N = 4000 };
static float a[2 * N], b[2 * N];
float c[2 * N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) a[2 * i] = b[2 * i + 1] = i % 5;
}

void optstat_run(void) {
  for (int i = 0; i < 2 * N; i += 2) {
    c[i] = a[i] * b[i] - a[i + 1] * b[i + 1];
    c[i + 1] = a[i] * b[i + 1] + a[i + 1] * b[i];
  }
}
