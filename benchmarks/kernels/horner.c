#include <stdint.h>

enum { N = 4000 };
static float x[N];
float y[N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i % 17 / 16.0f;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) y[i] = (((0.1f * x[i] + 0.2f) * x[i] + 0.3f) * x[i] + 0.4f) * x[i] + 0.5f;
}
