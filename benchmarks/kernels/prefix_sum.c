#include <stdint.h>

enum { N = 4000 };
static int32_t x[N];
int32_t y[N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i % 13;
}

void optstat_run(void) {
  int32_t sum = 0;
  for (int i = 0; i < N; i++) y[i] = sum += x[i];
}
