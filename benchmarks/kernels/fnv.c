#include <stdint.h>

enum { N = 4000 };
static uint8_t x[N];
uint32_t result;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i * 37;
}

void optstat_run(void) {
  uint32_t h = 2166136261u;
  for (int i = 0; i < N; i++) h = (h ^ x[i]) * 16777619u;
  result = h;
}
