#include <stdint.h>

enum { N = 4000 };
static uint8_t x[N];
uint8_t y[N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i * 37;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) y[i] = x[i] > 215 ? 255 : x[i] + 40;
}
