#include <stdint.h>

enum { N = 4000 };
enum { TAPS = 24 };
static float x[N], taps[TAPS];
float y[N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i % 7, taps[i % TAPS] = 0.5f;
}

void optstat_run(void) {
  for (int i = 0; i < N - TAPS; i++) {
    float sum = 0;
    for (int k = 0; k < TAPS; k++) sum += x[i + k] * taps[k];
    y[i] = sum;
  }
}
