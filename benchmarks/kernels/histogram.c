#include <stdint.h>

enum { N = 4000 };
static uint8_t x[N];
static uint32_t bins[256];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i * 37 >> 3;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) bins[x[i]]++;
}
